find_package(GTest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
if(FRAMEWIRE_WITH_CUDA)
  file(GLOB unit_kernels CONFIGURE_DEPENDS unit/*.cu)
endif()
add_executable(unit_tests ${unit_sources} ${unit_kernels})
target_link_libraries(unit_tests PRIVATE framewire_apps framewire_shared PkgConfig::lz4 PkgConfig::verbs
  GTest::gmock_main)
# Tests gain nothing from optimisation but build time.
target_compile_options(unit_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
add_subdirectory(model)
add_subdirectory(fuzz)
add_subdirectory(rdma_sender)

# It stands in for firmware, so it has nothing of the product's.
add_executable(bare_sender roce/bare_sender.cpp)
target_link_libraries(bare_sender PRIVATE PkgConfig::verbs)
target_compile_features(bare_sender PRIVATE cxx_std_20)

# Each of these needs one layer, and none of those after it.
set(folders base simulation scheduling)
set(layers base transport engine)
foreach(folder layer IN ZIP_LISTS folders layers)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE framewire_${layer} GTest::gmock_main)
endforeach()
target_link_libraries(simulation_tests PRIVATE PkgConfig::verbs)
target_compile_options(base_tests PRIVATE -O0)

# The second says that it was built for another interface, and must never be loaded.
foreach(plugin IN ITEMS test_steps future_steps table_steps)
  add_library(${plugin} MODULE plugins/${plugin}.cpp)
  target_link_libraries(${plugin} PRIVATE framewire_options framewire::plugin)
  target_compile_options(${plugin} PRIVATE -O0)
endforeach()

if(FRAMEWIRE_WITH_CUDA)
  add_library(nvtx_recorder MODULE nvtx/recorder.cpp)
  target_link_libraries(nvtx_recorder PRIVATE framewire_options CUDA::toolkit)
  set_target_properties(nvtx_recorder PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endif()
