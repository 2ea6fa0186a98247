find_package(benchmark REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(microbenchmarks ${sources})
target_link_libraries(microbenchmarks PRIVATE framewire_apps framewire_shared benchmark::benchmark)
