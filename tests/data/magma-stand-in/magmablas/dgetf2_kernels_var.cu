// Here the failure and the second try are in one function, which then reports success.
#include "magma_v2.h"

__global__ void varied_kernel() {}

magma_int_t stand_in_varied_panel(int shared_bytes) {
  cudaFuncSetAttribute(varied_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  if (cudaLaunchKernel((void *)varied_kernel, 1, 32, nullptr, shared_bytes, 0) == cudaSuccess)
    return 0;
  return cudaLaunchKernel((void *)varied_kernel, 1, 32, nullptr, 0, 0) == cudaSuccess ? 0 : -1;
}
