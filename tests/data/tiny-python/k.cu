__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
extern "C" int tiny(float *x) { if (x) twice<<<1, 1>>>(x); return 7; }
