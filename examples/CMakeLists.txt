cmake_minimum_required(VERSION 3.25)
project(framewire_examples CXX)

if(NOT TARGET framewire::framewire)
  find_package(framewire REQUIRED)
endif()

foreach(name IN ITEMS send receive run)
  add_executable(example_${name} ${name}.cpp)
  target_link_libraries(example_${name} PRIVATE framewire::framewire)
endforeach()

add_library(invert MODULE invert.cpp)
target_link_libraries(invert PRIVATE framewire::plugin)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  target_sources(invert PRIVATE invert.cu)
  target_compile_definitions(invert PRIVATE WITH_CUDA)
endif()

add_subdirectory(bright)
add_subdirectory(rdma_sender)
