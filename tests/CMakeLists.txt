pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(fake-clock OBJECT fake_clock.c flipped_bit.c slow_disk.c)
target_link_libraries(fake-clock PRIVATE internals)
target_link_options(fake-clock INTERFACE LINKER:--wrap=ls_engine_read_clocks,--wrap=ls_search_observe
                    LINKER:--wrap=ls_optimiser_step,--wrap=fsync)

option(LOCKSTEP_STAND_IN "Build the CUDA back end for the CPU, over a stand-in for CUDA and NCCL" ON)
if(LOCKSTEP_STAND_IN)
    enable_language(CXX)
    add_subdirectory(stand_in)

    add_library(simulated-cards OBJECT ${cuda_host_sources} simulated_kernels.cpp)
    target_link_libraries(simulated-cards PUBLIC stand-in PRIVATE internals)
    set_target_properties(simulated-cards PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
    target_compile_options(simulated-cards PRIVATE -fno-strict-aliasing) # kernels read floats as float4
    target_compile_definitions(simulated-cards PRIVATE LS_PCI_FOLDER="pci") # where a test can put a card
    add_executable(lockstep-simulated ${PROJECT_SOURCE_DIR}/src/cli/main.c)
    target_link_libraries(lockstep-simulated PRIVATE engine kernels simulated-cards fake-clock)
    add_dependencies(lockstep-simulated stand-in-nccl)
endif()

add_executable(lockstep-no-nvcc ${PROJECT_SOURCE_DIR}/src/cli/main.c ${PROJECT_SOURCE_DIR}/src/backends/no_cuda.c)
target_compile_definitions(lockstep-no-nvcc PRIVATE LS_PCI_FOLDER="pci")
target_link_libraries(lockstep-no-nvcc PRIVATE engine kernels fake-clock)

# The fault campaign preloads this. A sanitizer has an allocator of its own.
if(NOT CMAKE_C_FLAGS MATCHES "sanitize")
    add_library(strike MODULE faults/strike.c faults/files.c faults/memory.c)
    set_target_properties(strike PROPERTIES C_VISIBILITY_PRESET default)
    target_compile_definitions(strike PRIVATE _GNU_SOURCE)
    target_link_libraries(strike PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endif()

add_subdirectory(unit)

option(LOCKSTEP_FLOAT_SUM "Build the same program with an ordinary float sum, which program-placement needs" ON)
if(LOCKSTEP_FLOAT_SUM)
    add_kernels(float-sum-kernels)
    target_include_directories(float-sum-kernels BEFORE PRIVATE float_sum)
    add_executable(lockstep-float-sum ${PROJECT_SOURCE_DIR}/src/cli/main.c)
    target_link_libraries(lockstep-float-sum PRIVATE engine float-sum-kernels cards)
endif()

find_program(PYTHON python3 REQUIRED)
file(GLOB suites CONFIGURE_DEPENDS program/test_*.py)
foreach(suite ${suites})
    get_filename_component(module ${suite} NAME_WE)
    string(REPLACE "test_" "program-" name ${module})
    add_test(NAME ${name} COMMAND ${PYTHON} -B -m unittest -v ${module} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/program)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT LOCKSTEP_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 900)
endforeach()

if(LOCKSTEP_STAND_IN)
    add_subdirectory(gpu)
endif()
