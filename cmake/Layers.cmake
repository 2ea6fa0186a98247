# add_layer(NAME SOURCES FILE... [USES LAYER...] [HIDES HEADER...]) makes the library framewire_NAME of
# pipeline/NAME. It fails to build if one of its files includes a layer that it does not use, code from outside
# pipeline/, or one of the public headers in HIDES.
function(add_layer name)
  cmake_parse_arguments(layer "" "" "SOURCES;USES;HIDES" ${ARGN})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/pipeline/${name}/*")
  list(JOIN layer_USES "|" used)
  list(JOIN layer_HIDES "|" hidden)
  set(checked "${CMAKE_CURRENT_BINARY_DIR}/${name}.includes")
  add_custom_command(OUTPUT "${checked}" DEPENDS ${files} COMMENT "Checking what pipeline/${name} includes" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DLAYER=${name}" "-DUSED=${used}" "-DHIDDEN=${hidden}"
      -P "${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake"
    COMMAND "${CMAKE_COMMAND}" -E touch "${checked}")
  add_library(framewire_${name} STATIC ${layer_SOURCES} "${checked}")
  list(TRANSFORM layer_USES PREPEND framewire_)
  target_link_libraries(framewire_${name} PUBLIC framewire_options ${layer_USES})
endfunction()
