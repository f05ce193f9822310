cmake_minimum_required(VERSION 3.18)
project(lockstep VERSION 0.1.0 LANGUAGES C)

option(LOCKSTEP_MPI "Build the MPI module if MPI is installed" ON)
option(LOCKSTEP_CUDA "Build the CUDA back end if nvcc is installed" ON)
set(KERNEL_FLAGS "" CACHE STRING "Further compiler flags for the CPU kernels alone")
option(LOCKSTEP_TESTS "Build the tests and benchmarks" OFF)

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
# The promise rests on these, so they come after any flags of the user's. gcc 12's vectoriser fuses multiplies and adds
# in spite of -ffp-contract=off.
list(APPEND host_flags -fno-fast-math -ffp-contract=off -fno-tree-vectorize -fno-math-errno)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags}>")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET jansson>=2.13 yaml-0.1 libxxhash>=0.8 expat
                  zlib libpng>=1.6 libjpeg)

# An RPATH, unlike a RUNPATH, also guides a dlopen that a sanitizer has intercepted.
add_link_options(LINKER:--disable-new-dtags)
set(CMAKE_BUILD_RPATH "$ORIGIN")
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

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
set_target_properties(library PROPERTIES OUTPUT_NAME lockstep VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(library PRIVATE engine kernels cards)
target_include_directories(library INTERFACE include)

add_executable(lockstep src/cli/main.c)
target_link_libraries(lockstep PRIVATE engine kernels cards)

add_executable(spirals examples/spirals.c)
target_link_libraries(spirals PRIVATE library)

install(TARGETS lockstep library RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
configure_file(scripts/lockstep-convert-pt lockstep-convert-pt COPYONLY)
install(PROGRAMS scripts/lockstep-convert-pt DESTINATION bin)
install(DIRECTORY include/ DESTINATION include)

include(cmake/tracking.cmake)
include(cmake/text.cmake)
include(cmake/download.cmake)
include(cmake/python.cmake)

set(mpi_summary "none (LOCKSTEP_MPI is off)")
if(LOCKSTEP_MPI)
    find_package(MPI QUIET COMPONENTS C)
    set(mpi_summary "none (not found; install libopenmpi-dev and run make again to train under mpirun)")
endif()
if(LOCKSTEP_MPI AND MPI_C_FOUND)
    add_library(lockstep-mpi MODULE src/collectives/mpi_module.c)
    target_include_directories(lockstep-mpi PRIVATE include src)
    target_link_libraries(lockstep-mpi PRIVATE MPI::MPI_C)
    add_dependencies(lockstep lockstep-mpi)
    install(TARGETS lockstep-mpi LIBRARY DESTINATION lib)
    set(mpi_summary "version ${MPI_C_VERSION}, from ${MPI_C_COMPILER}")
endif()
file(WRITE ${PROJECT_BINARY_DIR}/summary.txt
     "GPU architectures: ${cuda_summary}\nMPI: ${mpi_summary}\nSentencePiece: ${pieces_summary}\n")

if(LOCKSTEP_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
