// What the kernels share: their launch shape, and memory on the GPU.
#pragma once

#include <cstddef>

// GPU(Malloc) is cudaMalloc or hipMalloc.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

namespace demo {

constexpr unsigned kBlocks = 128;
constexpr unsigned kThreads = 256;
constexpr unsigned kStride = kBlocks * kThreads;

__device__ inline size_t first_index() { return blockIdx.x * kThreads + threadIdx.x; }

__device__ inline float from_lane_above(float value, int offset) {
#ifdef __HIP__
  return __shfl_down(value, offset);
#else
  return __shfl_down_sync(0xffffffff, value, offset);
#endif
}

// A copy of a host array on the GPU. Check `status` before using it.
template <typename T>
struct DeviceArray {
  T *data = nullptr;
  size_t bytes;
  GPU(Error_t) status;

  DeviceArray(const T *host, size_t n) : bytes(n * sizeof(T)), status(GPU(Malloc)(&data, bytes)) {
    if (status == GPU(Success)) status = GPU(Memcpy)(data, host, bytes, GPU(MemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray &) = delete;
  DeviceArray &operator=(const DeviceArray &) = delete;
  ~DeviceArray() { (void)GPU(Free)(data); }

  // Also reports a launch that failed, such as one with no code for this GPU.
  GPU(Error_t) copy_to(T *host) const {
    if (GPU(Error_t) launch = GPU(GetLastError)()) return launch;
    return GPU(Memcpy)(host, data, bytes, GPU(MemcpyDeviceToHost));
  }
};

}  // namespace demo
