include(../cmake/Layers.cmake)
set(step_headers assembler framewire keys launch plugin sink source step transform)

file(GLOB sources CONFIGURE_DEPENDS base/*/*.cpp)
if(FRAMEWIRE_WITH_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS base/device/cuda/*.cpp base/device/cuda/*.cu)
  file(GLOB engine_kernels CONFIGURE_DEPENDS engine/*/*.cu)
  list(FILTER sources EXCLUDE REGEX "/no_cuda\\.cpp$")
endif()
add_layer(base SOURCES ${sources} ${cuda_sources} HIDES ${step_headers})
target_link_libraries(framewire_base
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json TBB::tbb spdlog::spdlog PkgConfig::sodium PkgConfig::xxhash ZLIB::ZLIB
  ${CMAKE_DL_LIBS})
if(FRAMEWIRE_WITH_CUDA)
  # The static runtime, so that the program starts on a host without CUDA.
  target_link_libraries(framewire_base PUBLIC CUDA::cudart_static)
  target_compile_options(framewire_base PUBLIC
    "$<$<COMPILE_LANGUAGE:CUDA>:--pre-include=${CMAKE_CURRENT_SOURCE_DIR}/base/device/cuda/kernel_files.h>")
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  set_property(SOURCE base/device/cuda/test_kernel.cu APPEND PROPERTY COMPILE_DEFINITIONS
    FRAMEWIRE_CUDA_ARCHITECTURES="${architectures}")
endif()

# Where xxHash was built to choose the processor's widest vectors, XXH3 is four times as fast.
include(CheckCXXSymbolExists)
block()
  set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
  check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h FRAMEWIRE_XXH3_DISPATCH)
endblock()
set_property(SOURCE base/device/checksum.cpp APPEND PROPERTY COMPILE_DEFINITIONS
  FRAMEWIRE_XXH3_DISPATCH=$<BOOL:${FRAMEWIRE_XXH3_DISPATCH}>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS transport/*.cpp)
add_layer(transport SOURCES ${sources} USES base HIDES ${step_headers})
target_link_libraries(framewire_transport PRIVATE PkgConfig::sodium)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS engine/*.cpp)
add_layer(engine SOURCES ${sources} ${engine_kernels} USES base HIDES framewire)
target_link_libraries(framewire_engine PUBLIC nlohmann_json::nlohmann_json PRIVATE TBB::tbb)
