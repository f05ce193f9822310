# Joins a build that has clang's address sanitizer. Only the readers count their branches, so the build's other
# programs share these objects at almost no cost.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${src}/*.c)
list(FILTER readers INCLUDE REGEX "/src/(base/(values|structure|upstream)|cli|data|job|recipes|report|runs|training/(checkpoint|resume|verify))")
list(FILTER readers EXCLUDE REGEX "/(pixels|augment.*|.*_module)\\.c$")
set_property(SOURCE ${readers} TARGET_DIRECTORY engine APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

add_executable(lockstep-fuzz harness.c mutator.c checksums.c fence.c)
target_link_libraries(lockstep-fuzz PRIVATE engine kernels cards)
target_link_options(lockstep-fuzz PRIVATE -fsanitize=fuzzer)
foreach(function ls_job_load ls_job_spread ls_open_run ls_safetensors_open_checked ls_fingerprint png_read_info
                 fopen open mkdir unlink rename dlopen fork posix_spawnp)
    target_link_options(lockstep-fuzz PRIVATE LINKER:--wrap=${function})
endforeach()
add_dependencies(lockstep-fuzz lockstep)
