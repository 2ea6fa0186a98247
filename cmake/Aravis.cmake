# Sets FRAMEWIRE_WITH_ARAVIS, and makes the target framewire::aravis. That has only the headers: the library is
# loaded when a camera step runs, so that the program starts without it.
set(FRAMEWIRE_ARAVIS AUTO CACHE STRING "Build the camera step against Aravis: ON, OFF or AUTO")

set(FRAMEWIRE_WITH_ARAVIS OFF)
add_library(framewire::aravis INTERFACE IMPORTED)
if(FRAMEWIRE_ARAVIS)
  # Not through its own pkg-config file, which fails without libusb's, and Debian does not install that with it.
  find_path(ARAVIS_INCLUDE_DIR arv.h PATH_SUFFIXES aravis-0.8)
  pkg_check_modules(gio QUIET gio-2.0)
  set(aravis_release 0)
  if(EXISTS "${ARAVIS_INCLUDE_DIR}/arvversion.h")
    file(STRINGS "${ARAVIS_INCLUDE_DIR}/arvversion.h" aravis_release REGEX "^#define ARAVIS_MICRO_VERSION")
    string(REGEX MATCH "[0-9]+" aravis_release "${aravis_release}")
  endif()
  if(gio_FOUND AND aravis_release GREATER_EQUAL 26)
    set(FRAMEWIRE_WITH_ARAVIS ON)
    target_include_directories(framewire::aravis INTERFACE "${ARAVIS_INCLUDE_DIR}" ${gio_INCLUDE_DIRS})
    target_link_libraries(framewire::aravis INTERFACE ${CMAKE_DL_LIBS})
  elseif(NOT FRAMEWIRE_ARAVIS STREQUAL "AUTO")
    message(FATAL_ERROR "The headers of Aravis 0.8.26, or a later 0.8, are missing. Install libaravis-dev, "
                        "or configure with -DFRAMEWIRE_ARAVIS=OFF.")
  endif()
endif()
message(STATUS "Cameras, through Aravis: ${FRAMEWIRE_WITH_ARAVIS}")
