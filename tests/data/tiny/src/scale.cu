#include <factor.cuh>

namespace {
__global__ void scale(int* values) { values[threadIdx.x] *= FACTOR; }
}

void tiny_scale(int* values) { scale<<<1, 32>>>(values); }
