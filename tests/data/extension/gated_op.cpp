// An op whose leak lies behind three nested conditions, on two sizes and an integer.

#include <torch/extension.h>

namespace {

float* volatile last_scratch = nullptr;

torch::Tensor gated(const torch::Tensor& x, int64_t groups) {
  TORCH_CHECK(x.dim() == 2, "x must be a matrix");
  torch::Tensor result = x * 2;
  if (x.size(0) == 23) {
    result = result + 1;
    if (x.size(1) > 180 && x.size(1) < 190) {
      result = result + 1;
      if (groups == 75) last_scratch = new float[16];
    }
  }
  return result;
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("gated", gated); }
