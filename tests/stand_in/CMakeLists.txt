# Without extensions the standard is named on each command line, where clang-tidy needs it.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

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
set_target_properties(stand-in stand-in-nccl PROPERTIES CXX_VISIBILITY_PRESET default)

add_executable(unit-stand-in self_test/support.cpp self_test/test_kernels.cpp self_test/test_nccl.cpp
                             self_test/test_runtime.cpp)
target_link_libraries(unit-stand-in PRIVATE stand-in stand-in-nccl PkgConfig::CMOCKA Threads::Threads)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address,undefined")
    target_compile_definitions(unit-stand-in PRIVATE SANITIZED)
endif()
add_test(NAME unit-stand-in COMMAND unit-stand-in)
set_tests_properties(unit-stand-in PROPERTIES TIMEOUT 300)
