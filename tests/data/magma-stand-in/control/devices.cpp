// The one file that uses the values in magma_config.h.
#include <cuda_runtime_api.h>

#include "magma_v2.h"

int stand_in_supports(int device) {
  cudaDeviceProp gpu;
  if (cudaGetDeviceProperties(&gpu, device) != cudaSuccess) return 0;
  return gpu.major * 100 + gpu.minor * 10 >= MAGMA_CUDA_ARCH_MIN;
}
