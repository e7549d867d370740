#include <cstdint>

__global__ void saxpy_kernel(int64_t n, float a, const float *x, float *y) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

cudaError_t launch_saxpy(int64_t n, float a, const float *x, float *y, cudaStream_t stream) {
  constexpr int threads = 256;
  if (n > 0) saxpy_kernel<<<(n + threads - 1) / threads, threads, 0, stream>>>(n, a, x, y);
  return cudaGetLastError();
}
