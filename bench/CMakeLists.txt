# Built only by `make bench`: the measurement of the peak is compiled for this very machine.
add_executable(bench-kernels EXCLUDE_FROM_ALL kernels.c attention.c fma_peak.c)
target_link_libraries(bench-kernels PRIVATE engine kernels cards)
if(NOT CMAKE_CROSSCOMPILING)
    set_source_files_properties(fma_peak.c PROPERTIES COMPILE_OPTIONS -march=native)
endif()

add_executable(bench-gpu-kernels gpu_kernels.c attention.c)
target_link_libraries(bench-gpu-kernels PRIVATE engine kernels cards)

add_executable(bench-augmentation EXCLUDE_FROM_ALL augmentation.c)
target_link_libraries(bench-augmentation PRIVATE engine kernels cards)
