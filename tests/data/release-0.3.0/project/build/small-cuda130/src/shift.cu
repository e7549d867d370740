__global__ void shift(int* values) { values[threadIdx.x] += 5; }
