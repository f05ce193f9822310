# A user's project. The test puts examples/spirals.c beside it.
cmake_minimum_required(VERSION 3.18)
project(spirals C)

find_package(lockstep 99 QUIET)
if(lockstep_FOUND)
    message(FATAL_ERROR "lockstep ${lockstep_VERSION} passed for version 99")
endif()
find_package(lockstep ${VERSION} REQUIRED)

add_executable(spirals spirals.c)
target_link_libraries(spirals PRIVATE lockstep::lockstep)
