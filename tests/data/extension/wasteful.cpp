// C++ Functions that waste memory, and a sound one that reads its saved tensor through a pointer.

#include <ATen/ATen.h>
#include <torch/autograd.h>
#include <torch/library.h>

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct SavesInVain : torch::autograd::Function<SavesInVain> {
  static at::Tensor forward(AutogradContext* ctx, const at::Tensor& x) {
    ctx->save_for_backward({x});
    return x * 2;
  }
  static variable_list backward(AutogradContext*, variable_list gradients) { return {gradients[0] * 2}; }
};

struct KeepsInData : torch::autograd::Function<KeepsInData> {
  static at::Tensor forward(AutogradContext* ctx, const at::Tensor& x) {
    ctx->saved_data["slope"] = x.cos();
    return x.sin();
  }
  static variable_list backward(AutogradContext* ctx, variable_list gradients) {
    return {gradients[0] * ctx->saved_data["slope"].toTensor()};
  }
};

struct Clips : torch::autograd::Function<Clips> {
  static at::Tensor forward(AutogradContext* ctx, const at::Tensor& x) {
    ctx->save_for_backward({x.contiguous()});
    return x.clamp_max(1e5);
  }
  static variable_list backward(AutogradContext* ctx, variable_list gradients) {
    const at::Tensor x = ctx->get_saved_variables()[0];
    at::Tensor result = gradients[0].contiguous().clone();
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (x.data_ptr<float>()[i] > 1e5) result.data_ptr<float>()[i] = 0;
    }
    return {result};
  }
};

TORCH_LIBRARY(wasteful, library) {
  library.def("saves_in_vain", [](const at::Tensor& x) { return SavesInVain::apply(x); });
  library.def("keeps_in_data", [](const at::Tensor& x) { return KeepsInData::apply(x); });
  library.def("clips", [](const at::Tensor& x) { return Clips::apply(x); });
}
