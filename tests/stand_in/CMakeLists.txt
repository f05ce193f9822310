add_library(stand-in SHARED block.cpp cards.cpp common.cpp fiber.cpp grid.cpp launch.cpp memory.cpp streams.cpp
                            symbols.cpp)
target_include_directories(stand-in PUBLIC include)
target_compile_features(stand-in PUBLIC cxx_std_17)
target_link_libraries(stand-in PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Every thread of every kernel passes through here, so it is optimised in all builds.
target_compile_options(stand-in PRIVATE -O2 -fno-semantic-interposition)
target_link_options(stand-in PRIVATE LINKER:-Bsymbolic-functions)

add_library(stand-in-nccl SHARED nccl/collectives.cpp nccl/communicator.cpp nccl/exchange.cpp)
target_include_directories(stand-in-nccl PRIVATE .)
target_link_libraries(stand-in-nccl PRIVATE stand-in Threads::Threads rt)
# Streams may still hold its code after a dlclose.
target_link_options(stand-in-nccl PRIVATE LINKER:-z,nodelete)
set_target_properties(stand-in-nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

# The second library uses the inner parts of the first.
set_target_properties(stand-in stand-in-nccl PROPERTIES CXX_VISIBILITY_PRESET default CXX_STANDARD 17)
