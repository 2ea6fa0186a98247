# It needs rdma-core's headers, and nothing of framewire's.
find_path(RDMACM_INCLUDE_DIR rdma/rdma_verbs.h)
if(NOT RDMACM_INCLUDE_DIR)
  message(STATUS "Leaving out example_rdma_sender: install librdmacm-dev for it")
  return()
endif()
enable_language(C)

add_executable(example_rdma_sender rdma_sender.c)
set_target_properties(example_rdma_sender PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
target_include_directories(example_rdma_sender SYSTEM PRIVATE "${RDMACM_INCLUDE_DIR}")
target_compile_options(example_rdma_sender PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${FRAMEWIRE_WERROR}>:-Werror>)
target_link_libraries(example_rdma_sender PRIVATE rdmacm ibverbs)
