add_executable(bench-gpu-kernels-simulated ${PROJECT_SOURCE_DIR}/bench/gpu_kernels.c
                                           ${PROJECT_SOURCE_DIR}/bench/attention.c)
target_link_libraries(bench-gpu-kernels-simulated PRIVATE engine kernels simulated-cards)

add_library(stand-in-cublas SHARED cublas_stand_in.c)
target_link_libraries(stand-in-cublas PRIVATE stand-in)
set_target_properties(stand-in-cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 13 C_VISIBILITY_PRESET default
                                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

add_test(NAME gpu-check-simulated COMMAND ${PYTHON} -B -m unittest -v test_check WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(gpu-check-simulated PROPERTIES ENVIRONMENT LOCKSTEP_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 900)
