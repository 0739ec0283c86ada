#include "engine/autograd/node.h"

namespace leakloop::engine {

Node::Node(Context& context) : Object(context), counted_(context.autograd().nodes) {}

void Node::release() {
  if (saved.empty()) return;
  released = true;
  if (context().planted(Defect::BackwardKeepsSaved)) return;
  saved = {};
}

void Node::visit(const RefVisitor& visitor) {
  for (Input& input : inputs) visitor("next", input.edge.node);
  for (Ref<Saved>& value : saved) visitor("saved", value);
  for (Output& output : outputs) visitor("hooks", output.hooks);
  visitor("hooks", siblings);
}

Tensors Node::unpack() {
  if (released) {
    fail(
        "backward ran through {} a second time, after its saved tensors were freed; detach what is carried "
        "over, or pass retain_graph=True",
        name());
  }
  const std::vector<Ref<Saved>> values = saved;  // an unpack hook may run backward, and release this node
  Tensors tensors(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i]) tensors[i] = values[i]->unpack(this);
  }
  return tensors;
}

}  // namespace leakloop::engine
