# Makes the target framewire::archive. Debian's shared libarchive loads libxml2 and 30 MB of ICU at every start,
# for formats that its archive leaves out unless they are called. So the archive is taken where there is one.
pkg_check_modules(archive REQUIRED libarchive)
find_library(LIBARCHIVE_ARCHIVE libarchive.a HINTS ${archive_LIBRARY_DIRS} ${archive_LIBDIR} NO_DEFAULT_PATH)

add_library(framewire::archive INTERFACE IMPORTED)
target_include_directories(framewire::archive INTERFACE ${archive_INCLUDE_DIRS})
if(LIBARCHIVE_ARCHIVE)
  target_link_libraries(framewire::archive INTERFACE "${LIBARCHIVE_ARCHIVE}")
else()
  target_link_libraries(framewire::archive INTERFACE ${archive_LINK_LIBRARIES})
endif()
