# The model defines the verbs and rdma_cm functions, which take the place of their libraries' in the engine.
file(GLOB nic_sources CONFIGURE_DEPENDS nic/*.cpp)
add_library(nic_model OBJECT ${nic_sources})
target_link_libraries(nic_model PUBLIC framewire_options)
target_include_directories(nic_model SYSTEM PUBLIC ${verbs_INCLUDE_DIRS})

file(GLOB model_sources CONFIGURE_DEPENDS *.cpp)
add_executable(model_tests ${model_sources})
target_link_libraries(model_tests PRIVATE nic_model framewire_apps framewire_shared ZLIB::ZLIB GTest::gmock_main)
target_compile_options(model_tests PRIVATE -O0)
