# libcurl brings thirty libraries with it, so it lies in a module that is loaded only for a download.
pkg_check_modules(DOWNLOADS QUIET IMPORTED_TARGET libcurl>=7.61 libcrypto)
if(DOWNLOADS_FOUND)
    add_module(lockstep-http ls_http_* src/data/http_module.c)
    target_compile_definitions(lockstep-http PRIVATE _GNU_SOURCE)
    target_link_libraries(lockstep-http PRIVATE PkgConfig::DOWNLOADS)
endif()
