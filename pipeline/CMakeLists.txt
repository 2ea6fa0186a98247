file(GLOB sources CONFIGURE_DEPENDS
  core/*.cpp frame/*.cpp protocol/*.cpp link/*.cpp link/*/*.cpp endpoint/*.cpp step/*.cpp plan/*.cpp
  engine/*.cpp engine/*/*.cpp)
add_library(framewire_pipeline STATIC ${sources}
  device/checksum.cpp device/cpu_device.cpp device/host_memory.cpp device/system_files.cpp)
target_link_libraries(framewire_pipeline
  PUBLIC framewire_options fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE TBB::tbb spdlog::spdlog PkgConfig::sodium PkgConfig::xxhash ZLIB::ZLIB ${CMAKE_DL_LIBS})

# Where xxHash was built to choose the processor's widest vectors, XXH3 is four times as fast.
include(CheckCXXSymbolExists)
block()
  set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
  check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h FRAMEWIRE_XXH3_DISPATCH)
endblock()
set_property(SOURCE device/checksum.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  FRAMEWIRE_XXH3_DISPATCH=$<BOOL:${FRAMEWIRE_XXH3_DISPATCH}>)

if(FRAMEWIRE_WITH_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS device/cuda/*.cpp device/cuda/*.cu engine/preview/*.cu)
  target_sources(framewire_pipeline PRIVATE ${cuda_sources})
  # The static runtime, so that the program starts on a host without CUDA.
  target_link_libraries(framewire_pipeline PUBLIC CUDA::cudart_static)
else()
  target_sources(framewire_pipeline PRIVATE device/no_cuda.cpp)
endif()
