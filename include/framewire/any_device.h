// For code that is compiled for both the CPU and CUDA.
#pragma once

#ifdef __CUDACC__
#define FRAMEWIRE_ANY_DEVICE __host__ __device__
#else
#define FRAMEWIRE_ANY_DEVICE
#endif

#ifdef __CUDA_ARCH__
#define FRAMEWIRE_UNROLL _Pragma("unroll")
#else
#define FRAMEWIRE_UNROLL
#endif
