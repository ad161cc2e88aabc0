# What is installed beside the programs, and the Debian package: `cpack`, in the build folder.
set(programs tensord tensorctl)
if(NOT TENSORD_RUNTIME_ONLY)
  list(APPEND programs tensorc)
endif()

foreach(program ${programs})
  install(FILES completion.bash RENAME ${program}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    continue()
  endif()
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${program}.1)
  install(CODE "
    include(\"${CMAKE_CURRENT_SOURCE_DIR}/man_page.cmake\")
    write_man_page(\"${page}\" ${PROJECT_VERSION} \"${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:${program}>\")")
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()

install(FILES ${PROJECT_SOURCE_DIR}/config/tensord.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord)
if(NOT TENSORD_RUNTIME_ONLY) # the example needs the compiler
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples/digits DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord/examples
          PATTERN *.py EXCLUDE PATTERN __pycache__ EXCLUDE)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tensord maintainers")
set(CPACK_STRIP_FILES ON)
# The unit names the programs by their final paths.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${TENSORD_ARCHITECTURE})
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are opened at run time, so the programs do not show them.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libvulkan1, mesa-vulkan-drivers | vulkan-icd, ocl-icd-libopencl1")
set(CPACK_SYSROOT ${TENSORD_SYSROOT})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/cross_package.cmake)
if(TENSORD_RUNTIME_ONLY)
  set(CPACK_PACKAGE_NAME tensord-runtime)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inference daemon for bundles that were compiled elsewhere")
  set(CPACK_DEBIAN_PACKAGE_CONFLICTS tensord)
else()
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "inference daemon that compiles models for the board it runs on")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS lld-19)
endif()
include(CPack)
