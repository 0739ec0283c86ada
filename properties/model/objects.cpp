#include "properties/model/objects.h"

namespace leakloop::model {

void Tensor::visit(HoldVisitor& visitor) {
  visitor("storage", storage);
  visitor("grad_fn", source.node);
  visitor("grad", grad, &grad_stored);
  visitor("hooks", hooks);
  visitor("base", base);
}

void Tensor::describe(loop::Vertex& vertex) const {
  vertex.label = to_string(shape);
  vertex.bytes = shape.numel() * size_of(shape.dtype);
}

std::uint64_t Tensor::fingerprint() const {
  std::uint64_t hash = mix(static_cast<std::uint64_t>(shape.dtype), shape.offset);
  for (int d = 0; d < shape.rank(); ++d) hash = mix(mix(hash, shape.sizes[d]), shape.strides[d]);
  const bool outdated = base && source_version != value_of(version);
  for (const bool flag :
       {flagged, retains, outdated, is_unlocked && storage && storage->is_inference, restriction != nullptr})
    hash = mix(hash, flag ? 1 : 2);
  return mix(hash, source.output);
}

void Saved::visit(HoldVisitor& visitor) {
  visitor("storage", storage);
  visitor("grad_fn", source.node);
  visitor("packed", packed);
  visitor("tensor", original);
}

void Saved::describe(loop::Vertex& vertex) const {
  vertex.label = (is_output ? "saved output " : "saved input ") + to_string(layout);
  vertex.bytes = layout.numel() * size_of(layout.dtype);
}

void Node::visit(HoldVisitor& visitor) {
  for (Input& input : inputs) visitor("next", input.port.node);
  for (Ref<Saved>& value : saved) visitor("saved", value);
  for (Output& output : outputs) visitor("hooks", output.hooks);
  visitor("hooks", siblings);
  visitor("leaf", leaf);
  visitor("update", update);
  visitor("derivative", derivative);
}

void Node::describe(loop::Vertex& vertex) const {
  vertex.label = name();
  vertex.number = number;
  vertex.visit = visited;
}

std::uint64_t Node::fingerprint() const {
  return mix(mix(static_cast<std::uint64_t>(role), static_cast<std::uint64_t>(op)), freed ? 1 : 2);
}

const Attrs& Node::attrs() const {
  static const Attrs kNone;
  return own_attrs ? *own_attrs : kNone;
}

std::string_view Node::name() const {
  constexpr std::array<std::string_view, 4> kNames{"", "Accumulate", "ViewUpdate", "Function"};
  return role == Role::Op ? name_of(op) : kNames[static_cast<std::size_t>(role)];
}

Tensors tensors_of(std::span<const loop::Value> values) {
  Tensors tensors;
  tensors.reserve(values.size());
  for (const loop::Value& value : values) tensors.push_back(tensor_of(value));
  return tensors;
}

loop::Values values_of(Tensors tensors) {
  loop::Values values;
  values.reserve(tensors.size());
  for (Ref<Tensor>& tensor : tensors) values.push_back(value_of(std::move(tensor)));
  return values;
}

}  // namespace leakloop::model
