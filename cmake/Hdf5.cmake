# Makes the target framewire::hdf5, with the libraries of its filters. Debian's shared libhdf5 loads some thirty
# libraries at every start, for an S3 driver that its archive leaves out unless it is called. So the archive is taken
# where there is one.
pkg_check_modules(hdf5 REQUIRED hdf5>=1.10.5)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET blosc>=1.16 libzstd liblzf)
find_library(HDF5_ARCHIVE libhdf5.a PATHS ${hdf5_LIBRARY_DIRS} NO_DEFAULT_PATH)

add_library(framewire::hdf5 INTERFACE IMPORTED)
target_include_directories(framewire::hdf5 INTERFACE ${hdf5_INCLUDE_DIRS})
target_compile_definitions(framewire::hdf5 INTERFACE H5_USE_110_API)
target_link_libraries(framewire::hdf5 INTERFACE PkgConfig::codecs)
if(FRAMEWIRE_STATIC_HDF5 AND HDF5_ARCHIVE)
  find_library(SZIP_LIBRARY sz)
  target_compile_definitions(framewire::hdf5 INTERFACE FRAMEWIRE_OWN_HDF5)
  target_link_libraries(framewire::hdf5 INTERFACE
    "${HDF5_ARCHIVE}" ZLIB::ZLIB $<$<BOOL:${SZIP_LIBRARY}>:${SZIP_LIBRARY}> ${CMAKE_DL_LIBS})
else()
  target_link_libraries(framewire::hdf5 INTERFACE ${hdf5_LINK_LIBRARIES} ZLIB::ZLIB)
endif()
