# Makes the library `cards`: the CUDA back end if there is an nvcc, or else a few lines that say why there is none.
set(GPU_ARCHITECTURES "" CACHE STRING "Compute capabilities, as in 61;86; by default, all of the usual ones that nvcc has")
set(cuda_folder ${PROJECT_SOURCE_DIR}/src/backends/cuda)
set(cuda_host_sources ${cuda_folder}/cards.c ${cuda_folder}/gpu.c ${cuda_folder}/launches.c)

# Sets cuda_obstacle, or else leaves CMAKE_CUDA_COMPILER and CMAKE_CUDA_ARCHITECTURES ready.
function(find_nvcc)
    find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda /opt/cuda ENV CUDA_HOME PATH_SUFFIXES bin)
    if(NOT CMAKE_CUDA_COMPILER)
        set(cuda_obstacle "no nvcc; for GPUs, install the CUDA toolkit and run make again" PARENT_SCOPE)
        return()
    endif()
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE version)
    if(NOT version MATCHES "release (1[2-9])")
        set(cuda_obstacle "${CMAKE_CUDA_COMPILER} is older than CUDA 12" PARENT_SCOPE)
        unset(CMAKE_CUDA_COMPILER CACHE)
        return()
    endif()

    # A card runs the code of any lower number in its ten, and the driver compiles the oldest PTX for the rest.
    string(REGEX MATCHALL "[0-9]+" wanted "${GPU_ARCHITECTURES}")
    if(NOT wanted)
        execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
        foreach(number 60 70 75 80 86 90 100 120)
            if(known MATCHES "sm_${number}\n")
                list(APPEND wanted ${number})
            endif()
        endforeach()
    endif()
    list(JOIN wanted ", " names)
    list(GET wanted 0 oldest)
    list(TRANSFORM wanted APPEND -real)
    set(CMAKE_CUDA_ARCHITECTURES ${wanted} ${oldest}-virtual PARENT_SCOPE)
    set(cuda_summary "${names}, and PTX for later ones (${CMAKE_CUDA_COMPILER})" PARENT_SCOPE)

    # CMake would stop the whole build at an nvcc that rejects the host's compiler.
    file(WRITE ${PROJECT_BINARY_DIR}/nvcc-trial.cu "")
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -E nvcc-trial.cu WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
    if(failed AND NOT DEFINED ENV{CUDAHOSTCXX})
        string(REGEX MATCH "[^\n]*(error|fatal)[^\n]*" complaint "${complaint}")
        set(cuda_obstacle "${CMAKE_CUDA_COMPILER} does not work: ${complaint}; name a g++ for it in CUDAHOSTCXX" PARENT_SCOPE)
        unset(CMAKE_CUDA_COMPILER CACHE)
    endif()
endfunction()

if(LOCKSTEP_CUDA AND NOT CMAKE_CROSSCOMPILING)
    find_nvcc()
else()
    set(cuda_obstacle "LOCKSTEP_CUDA is off")
endif()

if(cuda_obstacle)
    set(cuda_summary "none (${cuda_obstacle})")
    add_library(cards OBJECT src/backends/no_cuda.c)
    target_link_libraries(cards PRIVATE internals)
    return()
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static) # so that the program starts where there is no driver
enable_language(CUDA)
add_library(cards OBJECT ${cuda_host_sources} ${cuda_folder}/kernels.cu)
target_link_libraries(cards PRIVATE internals)
target_include_directories(cards SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# The promise rests on the first four.
set(nvcc_flags --fmad=false --ftz=false --prec-div=true --prec-sqrt=true --threads=0 -Wno-deprecated-gpu-targets
               -Werror=all-warnings -Xcompiler=-ffp-contract=off,-fno-exceptions,-fno-threadsafe-statics)
target_compile_options(cards PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
