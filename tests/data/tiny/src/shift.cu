__global__ void shift(int* values) { values[threadIdx.x] += 5; }

void tiny_shift(int* values) { shift<<<1, 32>>>(values); }
