cmake_minimum_required(VERSION 3.18)
project(lockstep VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Data-parallel training with the same result on any number of workers")

option(LOCKSTEP_MPI "Build the MPI module if MPI is installed" ON)
option(LOCKSTEP_CUDA "Build the CUDA back end if nvcc is installed" ON)
set(KERNEL_FLAGS "" CACHE STRING "Further compiler flags for the CPU kernels alone")
option(LOCKSTEP_TESTS "Build the tests and benchmarks" OFF)
option(LOCKSTEP_FUZZ "Build the fuzzer; needs clang and -fsanitize=address" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")

# Tables and callbacks leave out fields and parameters that they do not need. Messages may be cut to fit.
set(host_flags -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Werror -Wno-unused-parameter
               -Wno-missing-field-initializers $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
# The promise rests on these, so they come after any flags of the user's, and go with the library to users' recipes.
# gcc 12's vectoriser fuses multiplies and adds in spite of -ffp-contract=off.
set(exact_flags -fno-fast-math -ffp-contract=off -fno-tree-vectorize)
list(APPEND host_flags ${exact_flags} -fno-math-errno)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags}>")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET jansson>=2.13 yaml-0.1 libxxhash>=0.8 expat
                  zlib libpng>=1.6 libjpeg)

include(cmake/layout.cmake)

add_library(internals INTERFACE)
target_include_directories(internals INTERFACE include src)
target_compile_definitions(internals INTERFACE _GNU_SOURCE)
target_link_libraries(internals INTERFACE PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})

# Only these files see an instruction set; the program picks among them when it runs.
function(add_kernels target)
    set(folder ${PROJECT_SOURCE_DIR}/src/backends/cpu)
    add_library(${target} OBJECT ${folder}/portable.c)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
        target_sources(${target} PRIVATE ${folder}/avx2.c ${folder}/avx512.c)
        set_source_files_properties(${folder}/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
        set_source_files_properties(${folder}/avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma")
    elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
        target_sources(${target} PRIVATE ${folder}/neon.c)
    endif()
    target_compile_options(${target} PRIVATE ${KERNEL_FLAGS})
    target_link_libraries(${target} PRIVATE internals)
endfunction()
add_kernels(kernels)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(backends/(cpu/.*|cuda/.*|no_cuda\\.c)|cli/main\\.c|.*_module\\.c)$")
add_library(engine OBJECT ${sources})
target_link_libraries(engine PUBLIC internals)

include(cmake/cuda.cmake)

add_library(library SHARED)
set_target_properties(library PROPERTIES OUTPUT_NAME lockstep EXPORT_NAME lockstep VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(library PRIVATE engine kernels cards)
target_include_directories(library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(library INTERFACE c_std_11)
target_compile_options(library INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX>:${exact_flags}>")
export_only(library ls_*)
set_final_rpath(library "$ORIGIN/lockstep" "$ORIGIN") # the modules, once installed and in the build folder

add_executable(lockstep src/cli/main.c)
target_link_libraries(lockstep PRIVATE engine kernels cards)

add_executable(spirals examples/spirals.c)
target_link_libraries(spirals PRIVATE library)

include(cmake/embed.cmake)
include(cmake/text.cmake)
include(cmake/download.cmake)
include(cmake/mpi.cmake)
include(cmake/install.cmake)

file(WRITE ${PROJECT_BINARY_DIR}/summary.txt
     "GPU architectures: ${cuda_summary}\nMPI: ${mpi_summary}\nSentencePiece: ${pieces_summary}\n")

if(LOCKSTEP_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
if(LOCKSTEP_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
