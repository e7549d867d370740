// nvcc: --generate-code=arch=compute_80,code=sm_80
// CMake: 80-real
// PyTorch: 8.0
#define SMALL_ANSWER 42
