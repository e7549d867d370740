// As in MAGMA 2.9.0, this needs a patch on CUDA 13.
#include <cuda.h>
#include <cuda_runtime.h>

extern "C" double stand_in_megahertz(int dev) {
  cudaDeviceProp prop;
  return cudaGetDeviceProperties(&prop, dev) == cudaSuccess ? prop.clockRate / 1000. : 0;
}
