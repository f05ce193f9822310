# Puts texts into the library: the program that talks to Weights & Biases, the report's style and the shells' scripts.
# C includes a file's bytes as NAME.inc, without the file's own ending.
file(GLOB_RECURSE texts CONFIGURE_DEPENDS src/*.py src/*.css src/*.js src/*.in)
foreach(text ${texts})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${text})
    file(READ ${text} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    get_filename_component(name ${text} NAME_WE)
    file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/generated/${name}.inc CONTENT "${bytes}\n")
endforeach()
target_include_directories(engine PRIVATE ${PROJECT_BINARY_DIR}/generated)
