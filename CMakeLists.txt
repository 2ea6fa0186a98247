cmake_minimum_required(VERSION 3.25)
project(framewire VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Sensor frames by RDMA into a GPU, all accounted for")

set(FRAMEWIRE_CUDA AUTO CACHE STRING "Build the CUDA paths: ON, OFF or AUTO")
set(FRAMEWIRE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(FRAMEWIRE_TIFF "Read and write TIFF through libtiff" ON)
option(FRAMEWIRE_STATIC_HDF5 "Link HDF5's archive, where there is one" ON)
option(FRAMEWIRE_PYTHON "Build the Python package, if Python's and DLPack's headers are found" ON)
option(FRAMEWIRE_TESTS "Build the tests, the examples and the microbenchmarks" ON)
option(FRAMEWIRE_FUZZ "Link the fuzz targets with libFuzzer, which needs Clang" OFF)
option(FRAMEWIRE_UNITY "Compile each folder as one unit: quicker from scratch, slower after one edit" ON)
option(FRAMEWIRE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
include(cmake/Cuda.cmake)
include(cmake/Unity.cmake)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(TBB REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(kissfft REQUIRED IMPORTED_TARGET kissfft-float)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
# Its classes' layout depends on the flags that it was built with, which only pkg-config gives.
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
find_path(CONCURRENTQUEUE_INCLUDE_DIR concurrentqueue/concurrentqueue.h REQUIRED)
include(cmake/Hdf5.cmake)

# What every target of this project is compiled with.
add_library(framewire_options INTERFACE)
target_include_directories(framewire_options INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/apps/library/include")
target_include_directories(framewire_options SYSTEM INTERFACE "${CONCURRENTQUEUE_INCLUDE_DIR}")
target_compile_definitions(framewire_options INTERFACE FRAMEWIRE_WITH_CUDA=$<BOOL:${FRAMEWIRE_WITH_CUDA}>)
target_compile_options(framewire_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wnon-virtual-dtor;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-semantic-interposition>"
  # GCC 12 sees overlaps and overruns that are not there in its own std::string and std::vector.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-stringop-overflow;-Wno-maybe-uninitialized>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all;$<$<NOT:$<CONFIG:Release>>:-lineinfo>>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<VERSION_GREATER_EQUAL:$<CUDA_COMPILER_VERSION>,13>>:--compress-mode=size>")
if(FRAMEWIRE_WERROR)
  target_compile_options(framewire_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()
if(FRAMEWIRE_SANITIZE)
  # oneTBB's flow graph casts in ways that the vptr check rejects.
  target_compile_options(framewire_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${FRAMEWIRE_SANITIZE};-fno-sanitize=vptr;-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  target_link_options(framewire_options INTERFACE "-fsanitize=${FRAMEWIRE_SANITIZE}")
endif()

add_subdirectory(pipeline)
add_subdirectory(stages)
add_subdirectory(config)
add_subdirectory(apps)
if(FRAMEWIRE_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
include(cmake/Install.cmake)
if(FRAMEWIRE_UNITY)
  unite_folders("${PROJECT_SOURCE_DIR}")
endif()
