# CPack runs this before it packs.
if(CPACK_FRAMEWIRE_FEW_GPUS)
  message(NOTICE "This package has code only for ${CPACK_FRAMEWIRE_FEW_GPUS}. For all GPUs, see docs/installing.md.")
endif()
