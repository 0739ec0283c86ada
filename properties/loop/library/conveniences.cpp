// What people's scripts have around their loops, and the spellings of old releases of PyTorch. None of it
// brings a rule of ownership of its own, so the generator leaves it out.

#include "properties/loop/library/tensors.h"

namespace leakloop::loop {
namespace {

Value call_function(Call& c, const std::string& path, Values arguments, std::vector<Keyword> keywords = {}) {
  return library().find(path)->call(c.in, std::move(arguments), std::move(keywords));
}

/// A progress bar is the very thing that it goes over.
void add_progress_bars(Library& library) {
  for (const std::string module : {"tqdm", "tqdm.auto", "tqdm.notebook"}) {
    library.function(module + ".tqdm", "iterable", [](Call& c) { return c[0]; }).displays_options = true;
    library
        .function(module + ".trange", "*bounds",
                  [](Call& c) { return call_function(c, "builtins.range", c.rest); })
        .displays_options = true;
  }
  for (const char* name : {"set_description", "set_postfix"}) library.display({Type::Range}, name);
}

void add_time(Library& library) {
  library.function("time.sleep", "seconds", [](Call&) { return Value::none(); });
  for (const char* path : {"time.time", "time.perf_counter"})
    library.function(path, "", [](Call&) { return Value::fraction(0, Type::OpaqueFloat); });
}

void add_old_spellings(Library& library) {
  // `volatile` has had no effect since PyTorch 0.4.
  library.function("torch.autograd.Variable", "data, requires_grad=, volatile=", [](Call& c) {
    if (c.flag(1) && c.flag(2)) fail(ErrorKind::Value, "a Variable cannot be volatile and require grad");
    Value variable = c.machine().detach(c.tensor());
    if (c.flag(1)) c.machine().set_requires_grad(variable, true);
    return variable;
  });
  for (const std::string path : {"torch.Tensor", "torch.FloatTensor", "torch.cuda.FloatTensor"}) {
    library.function(path, "*sizes", [is_on_gpu = path.starts_with("torch.cuda")](Call& c) {
      const bool has_data = c.rest.size() == 1 && c.rest[0].is(Type::List);
      if (c.rest.empty()) c.rest.push_back(Value::whole(0));
      return call_function(c, has_data ? "torch.tensor" : "torch.empty", c.rest,
                           {{"dtype", loop::library().find("torch.float")->value()},
                            {"device", is_on_gpu ? Value::whole(0) : Value::none()}});
    });
  }
  library.function("torch.nn.parameter.Parameter", "data, requires_grad=", [](Call& c) {
    return call_function(c, "torch.nn.Parameter", c.arguments);
  });
  library.property(Type::Context, "saved_variables",
                   library.member("saved_tensors")->of(Type::Context)->body);
}

}  // namespace

void add_conveniences(Library& library) {
  add_progress_bars(library);
  add_time(library);
  add_old_spellings(library);
}

}  // namespace leakloop::loop
