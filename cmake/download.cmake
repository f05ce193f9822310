# libcurl brings thirty libraries with it, so it lies in a module that is loaded only for a download.
pkg_check_modules(DOWNLOADS QUIET IMPORTED_TARGET libcurl>=7.61 libcrypto)
if(DOWNLOADS_FOUND)
    add_library(lockstep-http MODULE src/data/http_module.c)
    target_include_directories(lockstep-http PRIVATE include src)
    target_compile_definitions(lockstep-http PRIVATE _GNU_SOURCE)
    target_link_libraries(lockstep-http PRIVATE PkgConfig::DOWNLOADS)
    add_dependencies(lockstep lockstep-http)
    install(TARGETS lockstep-http LIBRARY DESTINATION lib)
endif()

configure_file(scripts/lockstep-convert-bin lockstep-convert-bin COPYONLY)
install(PROGRAMS scripts/lockstep-convert-bin DESTINATION bin)
