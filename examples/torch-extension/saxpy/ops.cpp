#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/api/include/torch/version.h>
#include <torch/library.h>

#include <string>

cudaError_t launch_saxpy(int64_t n, float a, const float *x, float *y, cudaStream_t stream);

namespace {

void saxpy(double a, const at::Tensor &x, at::Tensor &y) {
  TORCH_CHECK(x.sizes() == y.sizes() && x.device() == y.device(), "x and y must be alike");
  TORCH_CHECK(x.is_contiguous() && y.is_contiguous(), "x and y must be contiguous");
  const float *from = x.const_data_ptr<float>();
  float *to = y.mutable_data_ptr<float>();
  if (x.is_cuda()) {
    const c10::cuda::CUDAGuard guard(x.device());
    C10_CUDA_CHECK(launch_saxpy(x.numel(), a, from, to, c10::cuda::getCurrentCUDAStream()));
  } else {
    for (int64_t i = 0; i < x.numel(); ++i) to[i] += a * from[i];
  }
}

std::string built_for() { return TORCH_VERSION; }

}  // namespace

TORCH_LIBRARY(saxpy, library) {
  library.def("saxpy(float a, Tensor x, Tensor(y!) y) -> ()", &saxpy);
  library.def("built_for", &built_for);
}
