# What `cmake --install` and CPack put where. A wheel has a layout of its own, in apps/python.
if(SKBUILD)
  return()
endif()
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS framewire)
install(TARGETS framewire_shared framewire_plugin EXPORT framewire)
install(EXPORT framewire FILE framewire-config.cmake NAMESPACE framewire::
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/framewire")
write_basic_package_version_file(framewire-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/framewire-config-version.cmake"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/framewire")

install(DIRECTORY include/framewire TYPE INCLUDE)
install(DIRECTORY config docs examples DESTINATION "${CMAKE_INSTALL_DATADIR}/framewire"
  REGEX "/config/(output|loader|[^/]*\\.(service|sysusers))$|/__pycache__$" EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION "${CMAKE_INSTALL_DATADIR}/framewire")
install(FILES config/framewire.sysusers DESTINATION lib/sysusers.d RENAME framewire.conf)

# These three depend on the program, or on a prefix that may be given only now.
set(generated "${PROJECT_BINARY_DIR}/generated")
install(CODE "
  file(MAKE_DIRECTORY [[${generated}]])
  foreach(page IN ITEMS man completion)
    execute_process(COMMAND [[$<TARGET_FILE:framewire>]] \${page} OUTPUT_FILE \"${generated}/\${page}\"
      COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  file(ARCHIVE_CREATE OUTPUT [[${generated}/framewire.1.gz]] PATHS [[${generated}/man]] FORMAT raw COMPRESSION GZip)
  file(READ [[${PROJECT_SOURCE_DIR}/config/framewire@.service]] unit)
  get_filename_component(programs [[${CMAKE_INSTALL_BINDIR}]] ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
  string(REGEX REPLACE \"^.*/_CPack_Packages/.*/usr/\" /usr/ programs \"\${programs}\")
  string(REPLACE /usr/local/bin \"\${programs}\" unit \"\${unit}\")
  file(WRITE [[${generated}/framewire@.service]] \"\${unit}\")")
install(FILES "${generated}/framewire.1.gz" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES "${generated}/completion" DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions"
  RENAME framewire)
install(FILES "${generated}/framewire@.service" DESTINATION lib/systemd/system)
# After sudo they would be root's.
install(CODE "file(REMOVE_RECURSE [[${generated}]])")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The framewire maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "The command, its systemd unit, the C++ library with its headers, and the Python package.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-numpy, libaravis-0.8-0, libzmq5, libpcap0.8")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/cmake/debian/postinst")
if(FRAMEWIRE_WITH_CUDA AND (DEFINED CACHE{CMAKE_CUDA_ARCHITECTURES} OR NOT FRAMEWIRE_GPUS STREQUAL "all"))
  list(JOIN CMAKE_CUDA_ARCHITECTURES ", " CPACK_FRAMEWIRE_FEW_GPUS)
endif()
set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_SOURCE_DIR}/cmake/PackageNotice.cmake")
include(CPack)
