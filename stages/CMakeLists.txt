file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
if(FRAMEWIRE_TIFF)
  find_package(TIFF REQUIRED)
  list(FILTER sources EXCLUDE REGEX "/no_tiff\\.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/(libtiff|tiff_reader|tiff_writer)\\.cpp$")
endif()
if(FRAMEWIRE_WITH_CUDA)
  file(GLOB kernels CONFIGURE_DEPENDS */*.cu)
endif()

add_library(framewire_stages STATIC ${sources} ${kernels})
target_link_libraries(framewire_stages PUBLIC framewire_pipeline PRIVATE $<$<BOOL:${FRAMEWIRE_TIFF}>:TIFF::TIFF>)
if(NOT FRAMEWIRE_SANITIZE)
  set_property(SOURCE imaging/image_pass_cpu.cpp sources/test_pattern.cpp APPEND PROPERTY COMPILE_OPTIONS -O3)
endif()
# Without contraction, results are the same on every processor.
set_property(SOURCE imaging/image_pass_cpu.cpp sources/test_pattern.cpp APPEND PROPERTY COMPILE_OPTIONS
  -fopenmp-simd -fno-trapping-math -ffp-contract=off)
