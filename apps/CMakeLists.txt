file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(framewire_apps STATIC ${sources})
target_link_libraries(framewire_apps PUBLIC framewire_config framewire_stages)
set_property(SOURCE support/version.cpp APPEND PROPERTY COMPILE_DEFINITIONS FRAMEWIRE_VERSION="${PROJECT_VERSION}")

add_executable(framewire main.cpp)
target_link_libraries(framewire PRIVATE framewire_apps CLI11::CLI11 PkgConfig::verbs)
