cmake_minimum_required(VERSION 3.25)
project(framewire_bright CXX)

if(NOT TARGET framewire::plugin)
  find_package(framewire REQUIRED)
endif()

add_library(bright MODULE bright.cpp)
target_link_libraries(bright PRIVATE framewire::plugin)
