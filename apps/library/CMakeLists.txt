# All the layers and steps, whether the program that links it calls each part or not: a plugin may.
add_library(framewire_whole INTERFACE)
foreach(part IN ITEMS framewire_config framewire_stages framewire_engine framewire_transport framewire_base)
  target_link_libraries(framewire_whole INTERFACE $<TARGET_OBJECTS:${part}> ${part})
endforeach()
target_link_libraries(framewire_whole INTERFACE PkgConfig::verbs)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(framewire_shared SHARED ${sources})
target_link_libraries(framewire_shared PRIVATE framewire_whole PUBLIC framewire_plugin)
target_link_options(framewire_shared PRIVATE LINKER:--wrap=stdout,--wrap=stderr
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(framewire_shared PROPERTIES OUTPUT_NAME framewire EXPORT_NAME framewire)
# A sanitizer's runtime must be loaded first, so the program has to link it too.
if(FRAMEWIRE_SANITIZE)
  target_link_options(framewire_shared INTERFACE "-fsanitize=${FRAMEWIRE_SANITIZE}")
endif()
# A wheel holds no links.
if(NOT SKBUILD)
  set_target_properties(framewire_shared PROPERTIES SOVERSION 1)
endif()

# The headers alone. A plugin finds the engine in the program that loads it.
add_library(framewire_plugin INTERFACE)
target_compile_features(framewire_plugin INTERFACE cxx_std_20)
target_include_directories(framewire_plugin INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
set_target_properties(framewire_plugin PROPERTIES EXPORT_NAME plugin)

add_library(framewire::framewire ALIAS framewire_shared)
add_library(framewire::plugin ALIAS framewire_plugin)
