# What is installed; docs/install.md lists it.
set(made ${PROJECT_BINARY_DIR}/to-install)

# The program in the build folder stands alone. The installed one uses the library, so that the kernels are there once.
add_executable(installed-program src/cli/main.c)
target_link_libraries(installed-program PRIVATE library)
set_target_properties(installed-program PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY ${made})
set_final_rpath(installed-program "$ORIGIN/${lib_from_bin}")
add_custom_target(installable)
add_dependencies(installable installed-program)

install(TARGETS installed-program)
install(TARGETS library EXPORT lockstep)
install(DIRECTORY include/ TYPE INCLUDE)
foreach(script lockstep-convert-bin lockstep-convert-pt)
    configure_file(scripts/${script} ${script} COPYONLY)
    install(PROGRAMS scripts/${script} TYPE BIN)
endforeach()

# Under pip, all of that goes into the Python package's folder, where no other tool would look.
if(SKBUILD)
    # A wheel cannot hold links.
    set_property(TARGET library PROPERTY VERSION)
    set_property(TARGET library PROPERTY SOVERSION)
    set_target_properties(lockstep spirals PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
write_basic_package_version_file(${made}/lockstep-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstep-config.cmake DESTINATION ${package_folder})
install(FILES ${made}/lockstep-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" prefix_from_pc ${prefix_from_pc})
file(RELATIVE_PATH lib_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN exact_flags " " pc_flags)
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
    set(pc_rpath " -Wl,-rpath,\${libdir}") # the loader does not look in a user's prefix
endif()
configure_file(cmake/lockstep.pc.in ${made}/lockstep.pc @ONLY)
install(FILES ${made}/lockstep.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(PROGRAM lockstep)
foreach(shell bash zsh fish)
    configure_file(src/cli/shells/${shell}.in ${made}/${shell} @ONLY)
endforeach()
set(data ${CMAKE_INSTALL_DATADIR})
install(FILES ${made}/bash DESTINATION ${data}/bash-completion/completions RENAME lockstep)
install(FILES ${made}/zsh DESTINATION ${data}/zsh/site-functions RENAME _lockstep)
install(FILES ${made}/fish DESTINATION ${data}/fish/vendor_completions.d RENAME lockstep.fish)

# The program writes its own page, so a cross build has one only if it can run it.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    add_custom_command(OUTPUT ${made}/lockstep.1 COMMAND lockstep manual > ${made}/lockstep.1 DEPENDS lockstep VERBATIM)
    add_custom_target(manual ALL DEPENDS ${made}/lockstep.1)
    add_dependencies(installable manual)
    install(FILES ${made}/lockstep.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN __pycache__ EXCLUDE)
