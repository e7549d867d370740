// Runs the MAGMA stand-in against a mock of CUDA's launches and last error, with no GPU.
#include <cuda_runtime.h>
#include <magma_v2.h>

#include <cstdio>

static cudaError_t last = cudaSuccess;
static int refusals = 0;

static cudaError_t refuse_if(bool too_much) {
  if (!too_much) return cudaSuccess;
  ++refusals;
  return last = cudaErrorLaunchOutOfResources;
}

extern "C" {

cudaError_t cudaLaunchKernel(const void *, dim3, dim3 threads, void **, size_t shared_bytes,
                             cudaStream_t) {
  return refuse_if(threads.x * threads.y * threads.z > 1024 || shared_bytes > 48 * 1024);
}
cudaError_t cudaFuncSetAttribute(const void *, cudaFuncAttribute, int shared_bytes) {
  return refuse_if(shared_bytes > 48 * 1024);
}
cudaError_t cudaPeekAtLastError() { return last; }
cudaError_t cudaGetLastError() {
  const cudaError_t error = last;
  last = cudaSuccess;
  return error;
}

int check_batched_lu();
}

static int wrong = 0;

static void expect(const char *what, bool call_is_right, int refused, bool error_stays) {
  if (!call_is_right || refusals != refused || (last != cudaSuccess) != error_stays) {
    std::printf("wrong: %s (%d refused, error %d)\n", what, refusals, int(last));
    ++wrong;
  }
  last = cudaSuccess;
  refusals = 0;
}

int main() {
  expect("the recipe's batched LU", check_batched_lu() == 0, 2, false);
  expect("a second try within a function", stand_in_varied_panel(1 << 20) == 0, 2, false);
  expect("a failure that MAGMA ignores", stand_in_panel(600, 33) == 0, 1, false);
  expect("a narrower kernel, after that", stand_in_panel(600, 32) == 0, 1, false);
  expect("a failure with no second try",
         magma_dgetf2_fused_batched(600, 32, nullptr, 0, 0, 0, nullptr, nullptr, 1, {}) != 0, 1, true);
  last = cudaErrorMemoryAllocation;
  expect("an earlier error, and no failure", stand_in_panel(100, 32) == 0, 0, true);
  last = cudaErrorMemoryAllocation;
  expect("an earlier error, and a failure", stand_in_panel(600, 32) == 0, 1, true);
  return wrong;
}
