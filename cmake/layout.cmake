# Where the parts are installed, and how they find each other: by relative paths alone, so that a prefix can move.
if(SKBUILD)
    set(CMAKE_INSTALL_LIBDIR lib) # where the Python package looks, on every system
endif()
include(GNUInstallDirs)
set(module_folder ${CMAKE_INSTALL_LIBDIR}/lockstep)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH bin_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_property(SOURCE src/base/shell.c PROPERTY COMPILE_DEFINITIONS LS_BIN_FROM_LIB="${bin_from_lib}")

# An RPATH, unlike a RUNPATH, also guides a dlopen that a sanitizer has intercepted.
add_link_options(LINKER:--disable-new-dtags)
set(CMAKE_BUILD_RPATH "$ORIGIN")
option(CMAKE_INSTALL_RPATH_USE_LINK_PATH "Remember where libraries outside the system's folders are, as conda's" ON)

# Links a target with the RPATH that it is installed with. CMake would otherwise leave room for that with empty entries,
# which make the loader search the working folder.
function(set_final_rpath target)
    set_property(TARGET ${target} PROPERTY BUILD_WITH_INSTALL_RPATH ON)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH ${ARGN} ${CMAKE_INSTALL_RPATH})
endfunction()

# Hidden visibility does not reach C++'s templates, or archives such as CUDA's runtime.
function(export_only target pattern)
    set(script ${PROJECT_BINARY_DIR}/generated/${target}.map)
    file(GENERATE OUTPUT ${script} CONTENT "{ global: ${pattern}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# A part that the library loads only when it is needed, and enters by the name `entry`.
function(add_module target entry source)
    add_library(${target} MODULE ${source})
    target_include_directories(${target} PRIVATE include src)
    export_only(${target} ${entry})
    set_final_rpath(${target})
    add_dependencies(lockstep ${target})
    add_dependencies(library ${target})
    install(TARGETS ${target} LIBRARY DESTINATION ${module_folder})
endfunction()
