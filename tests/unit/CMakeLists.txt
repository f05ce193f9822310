add_library(unit-support OBJECT support.c gradient_check.c)
target_link_libraries(unit-support PUBLIC internals PkgConfig::CMOCKA)
target_include_directories(unit-support PUBLIC .)

# test_NAME.c and any further sources become the test unit-NAME, which keeps to the CPU.
function(add_unit_test name)
    add_library(unit-${name}-cases OBJECT test_${name}.c ${ARGN})
    target_link_libraries(unit-${name}-cases PUBLIC unit-support)
    add_executable(unit-${name})
    target_link_libraries(unit-${name} PRIVATE unit-${name}-cases unit-support engine kernels cards)
    add_test(NAME unit-${name} COMMAND unit-${name})
    set_tests_properties(unit-${name} PROPERTIES TIMEOUT 900 ENVIRONMENT CUDA_VISIBLE_DEVICES=)
endfunction()

add_unit_test(kernels op_suite.c on_card.c definitions.c)

# The AVX-512 source once more, over SIMDe, so that a CPU with only AVX2 runs it too. FMAs stay fused.
find_path(SIMDE_FOLDER simde/x86/avx512.h)
if(SIMDE_FOLDER AND NOT CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_library(emulated-avx512 OBJECT ${PROJECT_SOURCE_DIR}/src/backends/cpu/avx512.c)
    target_include_directories(emulated-avx512 SYSTEM BEFORE PRIVATE simde ${SIMDE_FOLDER})
    target_compile_options(emulated-avx512 PRIVATE -mavx2 -mfma -Wno-psabi ${KERNEL_FLAGS})
    if(CMAKE_C_FLAGS MATCHES "-fsanitize=address")
        target_compile_options(emulated-avx512 PRIVATE -O0) # optimised, it takes minutes to compile
    endif()
    target_compile_definitions(emulated-avx512 PRIVATE ls_avx512_kernels=emulated_avx512_kernels)
    target_link_libraries(emulated-avx512 PRIVATE internals)
    target_sources(unit-kernels-cases INTERFACE $<TARGET_OBJECTS:emulated-avx512>)
    target_compile_definitions(unit-kernels-cases PRIVATE HAS_EMULATED_AVX512)
endif()

add_executable(two-stage two_stage_main.c two_stage.c)
target_link_libraries(two-stage PRIVATE engine kernels cards)
add_unit_test(stages two_stage.c twins.c)
add_unit_test(contrast twins.c)
add_unit_test(gradient two_stage.c)

add_executable(given-gradients given_gradients.c)
target_link_libraries(given-gradients PRIVATE engine kernels cards)

add_executable(lockstep-logits ${PROJECT_SOURCE_DIR}/src/cli/main.c logits_tool.c)
target_link_libraries(lockstep-logits PRIVATE engine kernels cards)
target_link_options(lockstep-logits PRIVATE LINKER:--wrap=ls_vocabulary_loss)

add_unit_test(images jpeg_writer.c)
add_executable(image-tool image_tool.c jpeg_writer.c)
target_link_libraries(image-tool PRIVATE engine kernels cards)
add_executable(text-tool text_tool.c)
target_link_libraries(text-tool PRIVATE engine kernels cards)

if(NOT CMAKE_CROSSCOMPILING)
    pkg_check_modules(MPFR QUIET IMPORTED_TARGET mpfr)
endif()
if(MPFR_FOUND)
    add_unit_test(elementary)
    target_link_libraries(unit-elementary PRIVATE PkgConfig::MPFR)
else()
    message(STATUS "Without MPFR, the test unit-elementary is left out")
endif()

file(GLOB others CONFIGURE_DEPENDS test_*.c)
foreach(file ${others})
    string(REGEX REPLACE ".*/test_(.*)\\.c" "\\1" name ${file})
    if(NOT TARGET unit-${name} AND NOT name STREQUAL elementary)
        add_unit_test(${name})
    endif()
endforeach()

if(NOT LOCKSTEP_STAND_IN)
    return()
endif()

# The same cases once more, on simulated cards.
function(add_simulated_test name test environment)
    if(NOT TARGET simulated-${name})
        add_executable(simulated-${name})
        target_link_libraries(simulated-${name} PRIVATE unit-${name}-cases unit-support engine kernels simulated-cards)
        add_dependencies(simulated-${name} stand-in-nccl)
    endif()
    add_test(NAME simulated-${test} COMMAND simulated-${name} ${ARGN})
    set_tests_properties(simulated-${test} PROPERTIES TIMEOUT 900
                         ENVIRONMENT "LOCKSTEP_NCCL=$<TARGET_FILE:stand-in-nccl>;CUDA_VISIBLE_DEVICES=0,1,2;${environment}")
endfunction()

foreach(order forward reverse shuffled)
    add_simulated_test(kernels kernels-${order} STAND_IN_ORDER=${order} --only-cards)
endforeach()
foreach(name gradient op_gradients tiled transformer contrast phases batch_norm ranking labels units misuse images)
    add_simulated_test(${name} ${name} STAND_IN_ORDER=shuffled)
endforeach()
add_simulated_test(accumulator accumulator STAND_IN_ORDER=shuffled)

add_executable(two-stage-simulated two_stage_main.c two_stage.c)
target_link_libraries(two-stage-simulated PRIVATE engine kernels simulated-cards fake-clock)
