// The calls about devices. They change nothing, unless the machine keeps the host's memory apart from a
// GPU's.

#include "properties/loop/library/layer.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

Value moved(Interpreter& in, const Value& tensor, Placement placement) {
  if (in.machine().hardware() != Hardware::GpuAndHost || in.machine().placement_of(tensor) == placement)
    return tensor;
  const PlacementScope scope(in.machine(), placement);
  return run(in, Op::Clone, {tensor});
}

/// A module moves its parameters and buffers in place.
Value move(Call& c, Placement placement) {
  if (c[0].is_tensor()) return moved(c.in, c[0], placement);
  if (c.machine().hardware() != Hardware::GpuAndHost) return c[0];
  const GradModeScope no_grad(c.machine(), false);
  for (const Value& parameter : parameters_of(c.in, c[0]))
    c.machine().set_data(parameter, moved(c.in, parameter, placement));
  for (const Value& module : modules_of(c.in, c[0])) {
    auto& layer = module.as<Layer>();
    for (const std::string_view name : layer.buffers) {
      if (layer.get(name).is_tensor()) layer.set(name, moved(c.in, layer.get(name), placement));
    }
  }
  return c[0];
}

Value tensor_to(Call& c) {
  const bool names_type = c[1].is(Type::DType);
  const DType dtype = to_dtype(c[names_type ? 1 : 2], c[c[1].is_tensor() ? 1 : 0].layout().dtype);
  const Placement placement = c[1].is_tensor() ? c.machine().placement_of(c[1])
                                               : to_placement(c[c[1].is_given() && !names_type ? 1 : 3],
                                                              c.machine().placement_of(c[0]));
  return run(c.in, Op::Cast, {moved(c.in, c[0], placement)}, dtype);
}

}  // namespace

Placement to_placement(const Value& device, Placement otherwise) {
  if (!device.is_given()) return otherwise;
  return device.is(Type::String) && device.to_text() == "cpu" ? Placement::Host : Placement::Device;
}

void add_devices(Library& library) {
  const auto nothing = [](Call&) { return Value::none(); };
  library.function("torch.device", "type, index=", [](Call& c) { return c[0]; });
  library.property(Type::Tensor, "device", [](Call& c) {
    static const std::string kHost = "'cpu'";
    static const std::string kGpu = "'cuda'";
    const bool is_apart = c.machine().hardware() == Hardware::GpuAndHost;
    return Value::string(is_apart && c.machine().placement_of(c[0]) == Placement::Device ? kGpu : kHost);
  });
  library.method({Type::Tensor, Type::Layer}, "cuda",
                 "self, device=, non_blocking=", [](Call& c) { return move(c, Placement::Device); });
  library.method({Type::Tensor, Type::Layer}, "cpu", "self",
                 [](Call& c) { return move(c, Placement::Host); });
  library.method({Type::Tensor}, "to", "self, target=, dtype=, device=, non_blocking=", tensor_to);
  library.method({Type::Layer}, "to", "self, device=", [](Call& c) {
    return c[1].is_given() && !c[1].is(Type::DType) ? move(c, to_placement(c[1], Placement::Device)) : c[0];
  });
  library.function("torch.manual_seed", "seed", nothing);
  library.function("torch.cuda.manual_seed", "seed", nothing);
  library.function("torch.cuda.synchronize", "device=", nothing);
  library.function("torch.cuda.is_available", "", [](Call&) { return Value::boolean(true); });
  library.function("torch.cuda.empty_cache", "", [](Call& c) {
    c.machine().empty_cache();
    return Value::none();
  });
}

}  // namespace leakloop::loop
