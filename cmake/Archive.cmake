# Makes the target framewire::archive.
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
add_library(framewire::archive INTERFACE IMPORTED)
target_link_libraries(framewire::archive INTERFACE PkgConfig::archive)
