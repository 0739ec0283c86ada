// Three autograd ops in C++. The first is sound, and each of the others has one usual mistake.

#include <ATen/ops/exp.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Sound : torch::autograd::Function<Sound> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x) {
    Tensor y = at::exp(x);
    ctx->save_for_backward({y});
    return y;
  }
  static variable_list backward(AutogradContext* ctx, variable_list grads) {
    return {grads[0].mul(ctx->get_saved_variables()[0])};
  }
};

struct KeepsOutput : torch::autograd::Function<KeepsOutput> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x) {
    Tensor output = at::exp(x);
    ctx->saved_data["output"] = output;
    return output;
  }
  static variable_list backward(AutogradContext* ctx, variable_list grads) {
    return {grads[0].mul(ctx->saved_data["output"].toTensor())};
  }
};

Tensor sound(const Tensor& x) { return Sound::apply(x); }

Tensor keeps_output(const Tensor& x) { return KeepsOutput::apply(x); }

Tensor loses_workspace(const Tensor& x) {
  float* workspace = new float[18]();
  return x.add(workspace[0]);
}

TORCH_LIBRARY(sample, library) {
  library.def("sound", sound);
  library.def("keeps_output", keeps_output);
  library.def("loses_workspace", loses_workspace);
}
