// What the kernels share: their launch shape, and memory on the GPU.
#pragma once

#include <cstddef>

namespace demo {

constexpr unsigned kBlocks = 128;
constexpr unsigned kThreads = 256;
constexpr unsigned kStride = kBlocks * kThreads;

__device__ inline size_t first_index() { return blockIdx.x * kThreads + threadIdx.x; }

// A copy of a host array on the GPU. Check `status` before using it.
template <typename T>
struct DeviceArray {
  T *data = nullptr;
  size_t bytes;
  cudaError_t status;

  DeviceArray(const T *host, size_t n) : bytes(n * sizeof(T)), status(cudaMalloc(&data, bytes)) {
    if (status == cudaSuccess) status = cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice);
  }
  DeviceArray(const DeviceArray &) = delete;
  DeviceArray &operator=(const DeviceArray &) = delete;
  ~DeviceArray() { cudaFree(data); }

  // Also reports a launch that failed, such as one with no code for this GPU.
  cudaError_t copy_to(T *host) const {
    if (cudaError_t launch = cudaGetLastError()) return launch;
    return cudaMemcpy(host, data, bytes, cudaMemcpyDeviceToHost);
  }
};

}  // namespace demo
