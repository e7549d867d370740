#include "demo.h"
#include "device.cuh"

namespace demo {

__global__ void sum(size_t n, const float *x, float *total) {
  float partial = 0;
  for (size_t i = first_index(); i < n; i += kStride) partial += x[i];
  for (int offset = warpSize / 2; offset > 0; offset /= 2)
    partial += from_lane_above(partial, offset);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, partial);
}

}  // namespace demo

int demo_sum(size_t n, const float *x, float *total) {
  *total = 0;
  if (n == 0) return 0;
  demo::DeviceArray<float> input(x, n), output(total, 1);
  if (input.status) return input.status;
  if (output.status) return output.status;
  demo::sum<<<demo::kBlocks, demo::kThreads>>>(n, input.data, output.data);
  return output.copy_to(total);
}
