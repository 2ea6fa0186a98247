# gpu_architectures(RESULT GPUS NVCC PROCESSOR) gives CMAKE_CUDA_ARCHITECTURES for GPUS, `all` or `here`: machine code
# for those of them that NVCC knows, and PTX that the driver compiles for any other GPU since Turing.
function(gpu_architectures result gpus nvcc processor)
  if(gpus STREQUAL "all")
    # Each also runs on the later GPUs of its major version, such as 80 on Ada's 89.
    set(wanted 75 80 90 100 120)
    if(processor MATCHES "^(aarch64|arm64)$")
      # GPUs on the processor's own chip: Orin, Thor (101 until CUDA 13) and GB10.
      list(APPEND wanted 87 101 110 121)
    endif()
  elseif(gpus STREQUAL "here")
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE found ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" wanted "${found}")
    list(TRANSFORM wanted REPLACE "\\." "")
    list(REMOVE_DUPLICATES wanted)
  else()
    message(FATAL_ERROR "FRAMEWIRE_GPUS is '${gpus}'; make it all or here, or set CMAKE_CUDA_ARCHITECTURES")
  endif()

  execute_process(COMMAND "${nvcc}" --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(architectures 75-virtual)
  foreach(architecture IN LISTS wanted)
    if(architecture IN_LIST known AND architecture GREATER_EQUAL 75)
      list(APPEND architectures ${architecture}-real)
    endif()
  endforeach()
  set(${result} "${architectures}" PARENT_SCOPE)
endfunction()
