#include "magma_v2.h"

__global__ void scale_kernel(int n, float a, float *x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= a;
}

void stand_in_scale(int n, float a, float *device_x) {
  scale_kernel<<<(n + 255) / 256, 256>>>(n, a, device_x);
}
