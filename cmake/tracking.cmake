# Puts the Python program that talks to Weights & Biases into the library, as the bytes of an array.
set(wandb_client ${PROJECT_SOURCE_DIR}/src/tracking/wandb_client.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wandb_client})
file(READ ${wandb_client} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/generated/wandb_client.inc CONTENT "${bytes}\n")
target_include_directories(engine PRIVATE ${PROJECT_BINARY_DIR}/generated)
