# The build of `make fuzz`.
set(CMAKE_C_COMPILER clang-14 CACHE STRING "")
set(CMAKE_BUILD_TYPE None CACHE STRING "")
set(CMAKE_C_FLAGS "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all" CACHE STRING "")
set(KERNEL_FLAGS -fno-sanitize=all CACHE STRING "") # which would take minutes to compile
set(LOCKSTEP_FUZZ ON CACHE BOOL "")
set(LOCKSTEP_CUDA OFF CACHE BOOL "")
set(LOCKSTEP_MPI OFF CACHE BOOL "")
