// `nn.Module` and its containers: how attributes are registered, and what applies to all the layers in one.

#include "properties/loop/library/dicts.h"
#include "properties/loop/library/layer.h"
#include "properties/loop/library/protocols.h"
#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

bool is_parameter(const Value& value) { return value.is_tensor() && value.as<TensorObject>().is_parameter(); }

std::string_view attribute_name(Interpreter& in, const Value& name) {
  if (!name.is(Type::String)) name.mismatch("a string");
  if (!name.is_known_text()) unsupported("an attribute's name may be made only of strings and integers");
  name.decides();
  if (name.to_text().empty() || name.to_text().find('.') != std::string_view::npos)
    fail(ErrorKind::Key, "an attribute's name cannot be empty or have a dot");
  return in.intern(std::string(name.to_text()));
}

void add_module(Interpreter& in, Layer& layer, const Value& name, const Value& module) {
  if (module.is_given() && !module.is(Type::Layer)) module.mismatch("a layer");
  set_layer_attribute(layer, attribute_name(in, name), module);
}

void append_layer(Interpreter& in, Layer& list, const Value& layer) {
  if (!list.is_list) fail(ErrorKind::Attribute, "only a Sequential or a ModuleList has `append`");
  const auto count =
      std::ranges::count(list.fields, Type::Layer, [](const auto& field) { return field.second.value.type; });
  in.charge(count / 16);
  add_module(in, list, Value::string(in.intern(fmt::format("'{}'", count))), layer);
}

Value make_list(Call& c, Layer::Forward forward, const Values& layers) {
  const Ref<Layer> list = c.in.heap().make<Layer>(std::move(forward));
  list->is_list = true;
  add_to_sequential(c.in, *list, layers);
  return {Type::Layer, list};
}

Value set_training(Call& c, bool is_training) {
  // Each child's own `train` is called, because a class may override it.
  for (const auto& [name, slot] : std::vector(c[0].as<Layer>().fields)) {
    if (!slot.value.is(Type::Layer)) continue;
    const Expr train{.text = "train", .binding = {.member = library().member("train")}};
    c.in.call(get_attribute(c.in, slot.value, train), {Value::boolean(is_training)});
  }
  c[0].as<Layer>().set("training", Value::boolean(is_training));
  return c[0];
}

void add_registration(Library& library) {
  library.mutator({Type::Layer}, "add_module", "self, name, module", [](Call& c) {
    add_module(c.in, c[0].as<Layer>(), c[1], c[2]);
    return Value::none();
  });
  library.mutator({Type::Layer}, "register_buffer", "self, name, tensor, persistent=", [](Call& c) {
    auto& layer = c[0].as<Layer>();
    const std::string_view name = attribute_name(c.in, c[1]);
    if (!layer.is_initialised)
      fail(ErrorKind::Attribute, "a buffer is registered before `super().__init__()`");
    if (std::ranges::count(layer.buffers, name) == 0) {
      if (!layer.get(name).is(Type::Unbound)) fail(ErrorKind::Key, "the attribute '{}' already exists", name);
      layer.buffers.push_back(name);
    }
    layer.set(name, c[2].is_given() ? c.tensor(2) : c[2]);
    return Value::none();
  });
  library.mutator({Type::Layer}, "register_parameter", "self, name, param", [](Call& c) {
    if (c[2].is_given() && !is_parameter(c[2])) c[2].mismatch("an nn.Parameter");
    set_layer_attribute(c[0].as<Layer>(), attribute_name(c.in, c[1]), c[2]);
    return Value::none();
  });
  library.mutator({Type::Layer}, "append", "self, module", [](Call& c) {
    append_layer(c.in, c[0].as<Layer>(), c[1]);
    return c[0];
  });
}

}  // namespace

void set_layer_attribute(Layer& layer, std::string_view name, const Value& value) {
  const Value old = layer.get(name);
  if (is_parameter(value) || value.is(Type::Layer) || value.is(Type::Unbound)) {
    if (!layer.is_initialised)
      fail(ErrorKind::Attribute, "'{}' is assigned before `super().__init__()`", name);
    std::erase(layer.buffers, name);
  } else if (value.is_given()) {
    const bool is_buffer = std::ranges::count(layer.buffers, name) > 0;
    if (is_buffer ? !value.is_tensor() : is_parameter(old) || old.is(Type::Layer)) {
      fail(ErrorKind::Type, "cannot assign a {} to the {} '{}'", name_of(value.type),
           is_buffer ? "buffer" : (is_parameter(old) ? "parameter" : "child module"), name);
    }
  }
  layer.set(name, value);
}

void add_to_sequential(Interpreter& in, Layer& sequential, const Values& arguments) {
  if (arguments.size() == 1 && arguments[0].is(Type::Dict)) {
    auto& named = arguments[0].as<Dict>();
    for (const Value& name : named.keys(in)) add_module(in, sequential, name, named.get(in, name));
    return;
  }
  for (const Value& layer : arguments) append_layer(in, sequential, layer);
}

Value run_in_sequence(Interpreter& in, const Layer& sequential, const Value& input, const Value& /*unused*/) {
  Value value = input;
  for (std::size_t i = 0; i < sequential.fields.size(); ++i) {  // NOLINT(modernize-loop-convert): it may grow
    const Value child = sequential.fields[i].second.value;
    if (child.is(Type::Layer)) value = in.call(child, {std::move(value)});
  }
  return value;
}

bool is_list_of_layers(const Value& value) { return value.is(Type::Layer) && value.as<Layer>().is_list; }

Values layers_in(const Value& list) {
  if (!is_list_of_layers(list)) list.mismatch("a Sequential or a ModuleList");
  Values layers;
  for (const auto& [name, slot] : list.as<Layer>().fields) {
    if (slot.value.is(Type::Layer)) layers.push_back(slot.value);
  }
  return layers;
}

Values modules_of(Interpreter& in, const Value& layer) {
  Values modules;
  const std::uint64_t seen = in.heap().fresh_marks();
  for (Values pending{layer}; !pending.empty();) {
    Value next = std::move(pending.back());
    pending.pop_back();
    in.charge(1);
    if (!next.is(Type::Layer) || std::exchange(next.hold.object()->mark, seen) == seen) continue;
    const auto& fields = next.as<Layer>().fields;
    for (std::size_t i = fields.size(); i-- > 0;) pending.push_back(fields[i].second.value);
    modules.push_back(std::move(next));
  }
  return modules;
}

Values parameters_of(Interpreter& in, const Value& layer) {
  Values parameters;
  for (const Value& module : modules_of(in, layer)) {
    const auto& owner = module.as<Layer>();
    for (const auto& [name, slot] : owner.fields) {
      if (is_parameter(slot.value) && std::ranges::count(owner.buffers, name) == 0)
        parameters.push_back(slot.value);
    }
  }
  // A parameter that two layers share counts once.
  const std::uint64_t seen = in.heap().fresh_marks();
  std::erase_if(parameters,
                [&](const Value& each) { return std::exchange(each.hold.object()->mark, seen) == seen; });
  return parameters;
}

void add_modules(Library& library) {
  constexpr auto kLayer = Type::Layer;
  library.function("torch.nn.Module", "", [](Call& c) { return Value(kLayer, c.in.heap().make<Layer>()); })
      .is_base_class = true;
  library
      .function("torch.nn.Sequential", "*layers",
                [](Call& c) { return make_list(c, run_in_sequence, c.rest); })
      .is_base_class = true;
  library.function("torch.nn.ModuleList", "modules=", [](Call& c) {
    return make_list(c, {}, c[0].is_given() ? c.in.elements(c[0]) : Values());
  });
  add_registration(library);
  library.method({kLayer}, "parameters", "self",
                 [](Call& c) { return c.in.sequence(Type::Tuple, parameters_of(c.in, c[0])); });
  library.mutator({kLayer}, "zero_grad", "self, set_to_none=", [](Call& c) {
    zero_grad(c.in, parameters_of(c.in, c[0]), c.flag(1, true));
    return Value::none();
  });
  library.mutator({kLayer}, "requires_grad_", "self, requires_grad=", [](Call& c) {
    for (const Value& parameter : parameters_of(c.in, c[0]))
      c.machine().set_requires_grad(parameter, c.flag(1, true));
    return c[0];
  });
  library.mutator({kLayer}, "forward", "self, *inputs",
                  [](Call& c) { return call_built_in_forward(c.in, c[0].as<Layer>(), c.rest, {}); });
  // Once `train` or `eval` has been called, a field of this name hides the property.
  library.property(kLayer, "training", [](Call&) { return Value::boolean(true); });
  library.mutator({kLayer}, "train", "self, mode=", [](Call& c) { return set_training(c, c.flag(1, true)); });
  library.mutator({kLayer}, "eval", "self", [](Call& c) {
    const Expr train{.text = "train", .binding = {.member = loop::library().member("train")}};
    return c.in.call(get_attribute(c.in, c[0], train), {Value::boolean(false)});
  });
}

}  // namespace leakloop::loop
