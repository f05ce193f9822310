add_subdirectory(unit)

# The same program with an ordinary float sum.
add_kernels(float-sum-kernels)
target_include_directories(float-sum-kernels BEFORE PRIVATE float_sum)
add_executable(lockstep-float-sum ${PROJECT_SOURCE_DIR}/src/cli/main.c)
target_link_libraries(lockstep-float-sum PRIVATE engine float-sum-kernels)

find_program(PYTHON python3 REQUIRED)
file(GLOB suites CONFIGURE_DEPENDS program/test_*.py)
foreach(suite ${suites})
    get_filename_component(module ${suite} NAME_WE)
    string(REPLACE "test_" "program-" name ${module})
    add_test(NAME ${name} COMMAND ${PYTHON} -B -m unittest -v ${module} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/program)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT LOCKSTEP_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 900)
endforeach()
