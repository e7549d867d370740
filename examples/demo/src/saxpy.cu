#include "demo.h"
#include "device.cuh"

namespace demo {

__global__ void saxpy(size_t n, float a, const float *x, float *y) {
  for (size_t i = first_index(); i < n; i += kStride) y[i] += a * x[i];
}

}  // namespace demo

int demo_saxpy(size_t n, float a, const float *x, float *y) {
  if (n == 0) return 0;
  demo::DeviceArray<float> input(x, n), output(y, n);
  if (input.status) return input.status;
  if (output.status) return output.status;
  demo::saxpy<<<demo::kBlocks, demo::kThreads>>>(n, a, input.data, output.data);
  return output.copy_to(y);
}
