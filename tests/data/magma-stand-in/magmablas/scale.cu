#include "magma_v2.h"

__global__ void scale_kernel(int n, float a, float *x) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= a;
}

void stand_in_scale(int n, float a, float *device_x) {
  scale_kernel<<<(n + 255) / 256, 256>>>(n, a, device_x);
}

// No GPU takes over 1,024 threads in a block, so over 16 columns this fails above 512 rows.
// In place of factors, it marks its columns in `done`.
magma_int_t magma_dgetf2_fused_batched(int rows, int columns, double **, int, int column, int,
                                       int **, int *done, int, magma_queue_t) {
  int nothing = 0;
  float one = 1, *nowhere = nullptr;
  void *arguments[] = {&nothing, &one, &nowhere};
  const dim3 threads(rows, (columns + 15) / 16);
  const cudaError_t error = cudaLaunchKernel((void *)scale_kernel, 1, threads, arguments, 0, 0);
  if (error != cudaSuccess) return -1;
  for (int i = 0; i < columns; ++i) ++done[column + i];
  return 0;
}
