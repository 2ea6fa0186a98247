file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(framewire_config STATIC ${sources})
# The target gained its namespace in yaml-cpp 0.8.
target_link_libraries(framewire_config
  PUBLIC framewire_engine
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
