// The one file that uses the values in magma_config.h.
#include <cuda.h>
#include <cuda_runtime.h>

#include "magma_v2.h"

bool stand_in_supports(int device) {
  cudaDeviceProp gpu;
  if (cudaGetDeviceProperties(&gpu, device) != cudaSuccess) return false;
  return gpu.major * 100 + gpu.minor * 10 >= MAGMA_CUDA_ARCH_MIN;
}

#ifdef AS_2_9_0  // where this needs a patch on CUDA 13
extern "C" double stand_in_megahertz(int dev) {
  cudaDeviceProp prop;
  return cudaGetDeviceProperties(&prop, dev) == cudaSuccess ? prop.clockRate / 1000. : 0;
}
#endif
