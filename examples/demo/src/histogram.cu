#include "demo.h"
#include "device.cuh"

namespace demo {

static_assert(kThreads == DEMO_BINS, "each thread of a block looks after one bin");

__global__ void histogram(size_t n, const unsigned char *bytes, unsigned *counts) {
  __shared__ unsigned in_block[DEMO_BINS];
  in_block[threadIdx.x] = 0;
  __syncthreads();
  for (size_t i = first_index(); i < n; i += kStride) atomicAdd(&in_block[bytes[i]], 1u);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], in_block[threadIdx.x]);
}

}  // namespace demo

int demo_histogram(size_t n, const unsigned char *bytes, unsigned counts[DEMO_BINS]) {
  for (int bin = 0; bin < DEMO_BINS; ++bin) counts[bin] = 0;
  if (n == 0) return 0;
  demo::DeviceArray<unsigned char> input(bytes, n);
  demo::DeviceArray<unsigned> output(counts, DEMO_BINS);
  if (input.status) return input.status;
  if (output.status) return output.status;
  demo::histogram<<<demo::kBlocks, demo::kThreads>>>(n, input.data, output.data);
  return output.copy_to(counts);
}
