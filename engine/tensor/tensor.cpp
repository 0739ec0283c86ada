#include "engine/tensor/tensor.h"

#include <cstring>

#include "engine/autograd/history.h"
#include "engine/autograd/observer.h"
#include "engine/kernels/indexing.h"
#include "engine/ops/compute.h"

namespace leakloop::engine {
namespace {

LEAKLOOP_NO_HINTS void lose_storage_of_piece(TensorImpl& tensor) {
  if (tensor.origin == ViewOrigin::MultiOutput && tensor.history.node) Ref<Storage>(tensor.storage).lose();
}

}  // namespace

void TensorImpl::visit(const RefVisitor& visitor) {
  visitor("storage", storage);
  visitor("grad_fn", history.node);
  visitor("grad", grad);
  visitor("hooks", hooks);
  visitor("base", base);
}

Tensor Tensor::allocate(Context& context, const Layout& layout, std::int64_t bytes) {
  return Tensor(make<TensorImpl>(context, layout, make<Storage>(context, bytes)));
}

std::byte* Tensor::address() const {
  std::byte* start = impl_->storage->data();
  return start == nullptr ? nullptr : start + layout().offset * size_of(dtype());
}

bool Tensor::requires_grad() const {
  const auto own = [](const TensorImpl& tensor) { return tensor.wants_grad || tensor.history.node; };
  return own(*impl_) || (impl_->base && own(*impl_->base));
}

const Tensor& Tensor::set_requires_grad(bool wanted) const {
  if (!wanted && !is_leaf(*this)) fail("requires_grad can be switched off only on a leaf; use detach()");
  if (wanted && !is_floating(dtype())) fail("only floating point tensors can require grad");
  if (wanted && impl_->storage->is_inference() && !context().autograd().is_inference)
    fail("a tensor made under inference_mode cannot require grad outside it");
  impl_->wants_grad = wanted;
  return *this;
}

void Tensor::set_grad(const Tensor& grad) const {
  if (grad.defined()) {
    if (is(grad)) fail("a tensor cannot be its own grad");
    if (grad.sizes() != sizes() || grad.dtype() != dtype()) {
      fail("a grad of {} cannot be assigned to {}", to_string(grad.layout()), to_string(layout()));
    }
  }
  impl_->grad = grad.impl();
}

Tensor Tensor::detach() const {
  Tensor result(make<TensorImpl>(context(), layout(), impl_->storage, impl_->version.share()));
  if (context().planted(Defect::DetachKeepsGraph)) result->keep(impl_);
  return result;
}

void Tensor::detach_in_place() const {
  if (impl_->base) fail("a view cannot be detached in place; use detach()");
  impl_->wants_grad = false;
  impl_->history = {};
}

Tensor Tensor::data() const { return Tensor(make<TensorImpl>(context(), layout(), impl_->storage)); }

void Tensor::set_data(const Tensor& data) const {
  if (requires_grad() && !is_floating(data.dtype())) {
    fail("the data of a tensor that requires grad must be floating point");
  }
  if (context().planted(Defect::PieceAssigned)) lose_storage_of_piece(*impl_);
  impl_->layout = data.layout();
  impl_->storage = data->storage;
  if (Observer* observer = context().autograd().observer) observer->data_assigned();
}

double Tensor::item() const {
  if (layout().numel() != 1) fail("item: a tensor of shape {} is no single number", to_string(sizes()));
  std::int64_t bits = 0;
  context().device().read(&bits, address(), size_of(dtype()));
  return kernels::Buffer{&bits, dtype()}.get<double>(0);
}

std::vector<double> Tensor::values() const {
  std::vector<double> values(layout().numel());
  if (values.empty()) return values;
  std::vector<std::byte> host(layout().extent() * size_of(dtype()));
  context().device().read(host.data(), address(), std::ssize(host));
  kernels::Grid<1> grid;
  for (int d = 0; d < layout().rank(); ++d) grid.add(sizes()[d], {layout().strides[d]});
  const kernels::Buffer buffer{host.data(), dtype()};
  double* next = values.data();
  grid.for_each_run(0, grid.size(), grid.size(), [&](const auto& at, std::int64_t count) {
    buffer.load(at[0], grid.inner_stride(0), count, std::exchange(next, next + count));
  });
  return values;
}

Tensor create(Context& context, const Layout& layout, const Initializer& initializer) {
  ++context.autograd().operations;
  Tensor tensor = Tensor::allocate(context, layout, layout.extent() * size_of(layout.dtype));
  initialize(tensor, initializer);
  return tensor;
}

Tensor zeros(Context& context, const Dims& sizes) {
  return create(context, Layout::contiguous(sizes), Initializer::constant(0));
}

Tensor ones(Context& context, const Dims& sizes) {
  return create(context, Layout::contiguous(sizes), Initializer::constant(1));
}

Tensor rand(Context& context, const Dims& sizes) {
  return create(context, Layout::contiguous(sizes), Initializer::uniform());
}

Tensor from_values(Context& context, const Dims& sizes, std::span<const double> values, DType dtype) {
  if (std::ssize(values) != sizes.numel())
    fail("{} values do not fill shape {}", values.size(), to_string(sizes));
  std::vector<std::byte> host(values.size() * size_of(dtype));
  Tensor tensor = Tensor::allocate(context, Layout::contiguous(sizes, dtype), std::ssize(host));
  kernels::Buffer{host.data(), dtype}.store(0, 1, std::ssize(values), values.data());
  if (!host.empty()) context.device().write(tensor.address(), host.data(), std::ssize(host));
  return tensor;
}

Tensor number(Context& context, double value) {
  return create(context, {.dtype = DType::Float64, .is_number = true}, Initializer::constant(value));
}

}  // namespace leakloop::engine
