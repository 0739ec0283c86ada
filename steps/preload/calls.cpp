#include "steps/preload/calls.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>
#include <vector>

#include "steps/preload/ledger.h"
#include "steps/preload/python.h"

extern "C" int leakloop_count_descriptors();

namespace leakloop::preload {
namespace {

struct OpenFrame {
  PyObject* frame;
  const PythonFunction* function;
  int line;
  std::uint32_t call = 0;  ///< It is given out only once a block needs it.
};

/// A container, or for null the process's descriptors, whose size is looked at after every line.
struct Watched {
  PyObject* container;
  std::ptrdiff_t size;
  std::vector<std::uint32_t> additions;  ///< the calls that have added what is still there

  std::ptrdiff_t size_now() const {
    return container != nullptr ? PyObject_Size(container) : leakloop_count_descriptors();
  }
};

struct Follower {
  std::vector<OpenFrame> open;
  std::deque<PythonCall> calls{1};
  std::deque<PythonFunction> functions;
  std::unordered_map<PyObject*, const PythonFunction*> function_of_code;
  std::vector<Watched> watched;
};
Follower* follower = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local bool is_followed = false;

/// Takes over the reference. A missing object gives an empty text.
std::string text_of(PyObject* object) {
  const char* characters = object != nullptr ? PyUnicode_AsUTF8(object) : nullptr;
  if (characters == nullptr) PyErr_Clear();
  const std::string text = characters != nullptr ? characters : "";
  Py_DecRef(object);
  return text;
}

const PythonFunction* function_of(PyObject* frame) {
  PyObject* code = PyFrame_GetCode(frame);
  const PythonFunction*& function = follower->function_of_code[code];
  if (function == nullptr) {
    PyObject* globals = PyObject_GetAttrString(frame, "f_globals");
    std::string name = text_of(PyObject_GetAttrString(code, "co_qualname"));
    if (name.empty()) name = text_of(PyObject_GetAttrString(code, "co_name"));  // before Python 3.11
    std::string module = text_of(PyMapping_GetItemString(globals, "__name__"));
    function = &follower->functions.emplace_back(PythonFunction{
        std::move(module), std::move(name), text_of(PyObject_GetAttrString(code, "co_filename"))});
    Py_DecRef(globals);
  }
  Py_DecRef(code);
  return function;
}

int follow(PyObject* /*unused*/, PyObject* frame, int event, PyObject* /*unused*/) {
  const Unseen unseen;
  for (Watched& each : follower->watched) {
    const std::ptrdiff_t size = each.size_now();
    const std::ptrdiff_t left = std::ssize(each.additions) + size - std::exchange(each.size, size);
    each.additions.resize(std::max<std::ptrdiff_t>(left, 0),
                          left > std::ssize(each.additions) ? current_call() : 0);
  }
  std::vector<OpenFrame>& open = follower->open;
  // A frame that was entered before the following began is on no list.
  while (event != kCallEvent && !open.empty() && open.back().frame != frame) open.pop_back();
  if (event == kCallEvent || open.empty()) open.push_back({frame, function_of(frame), 0});
  if (event == kExceptionEvent && open.back().call != 0) follower->calls[open.back().call].has_raised = true;
  if (event == kReturnEvent) {
    open.pop_back();
  } else {
    open.back() = {frame, open.back().function, PyFrame_GetLineNumber(frame)};
  }
  return 0;
}

/// Python keeps freed tuples, lists and dicts for reuse, so a survivor would have the stack of an earlier
/// object. It keeps only those of exactly these types, so each is turned into one of a copy of its type as it
/// dies.
template <PyTypeObject* kType>
void bypass_free_list() {
  static PyTypeObject copy;
  if (copy.tp_dealloc != nullptr) return;
  copy = *kType;
  kType->tp_dealloc = [](PyObject* object) {
    if (object->ob_type == kType) object->ob_type = &copy;
    copy.tp_dealloc(object);
  };
}

}  // namespace

std::uint32_t current_call() {
  if (!is_followed) return 0;
  std::vector<OpenFrame>& open = follower->open;
  auto frame = open.end();
  while (frame != open.begin() && frame[-1].call == 0) --frame;
  for (; frame != open.end(); ++frame) {
    follower->calls.push_back({frame == open.begin() ? 0 : frame[-1].call, frame->function, frame->line});
    frame->call = follower->calls.size() - 1;
  }
  return open.empty() ? 0 : open.back().call;
}

const PythonCall& python_call(std::uint32_t number) { return follower->calls[number]; }

extern "C" {

void leakloop_follow_calls(int is_on) {
  const Unseen unseen;
  if (follower == nullptr) follower = new Follower;
  bypass_free_list<&PyTuple_Type>();
  bypass_free_list<&PyList_Type>();
  bypass_free_list<&PyDict_Type>();
  follower->open.clear();
  follower->function_of_code.clear();
  is_followed = is_on != 0;
  PyEval_SetTrace(is_followed ? follow : nullptr, nullptr);
}

/// While calls are followed, this notes which of them add to the container. Null stands for the descriptors.
void leakloop_watch(PyObject* container) {
  const Unseen unseen;
  Watched& added = follower->watched.emplace_back(Watched{container, 0, {}});
  added.size = added.size_now();
}

/// The call that has last added to the watched container of this number, or zero.
std::uint32_t leakloop_last_addition(int number) {
  const std::vector<std::uint32_t>& additions = follower->watched[number].additions;
  return additions.empty() ? 0 : additions.back();
}

/// Gives a call's module, function and file, and its line and whether it has raised; and returns its caller.
std::uint32_t leakloop_read_call(std::uint32_t number, const char** texts, int* numbers) {
  const PythonCall& call = python_call(number);
  std::ranges::copy(
      std::array{call.function->module.c_str(), call.function->name.c_str(), call.function->file.c_str()},
      texts);
  numbers[0] = call.line;
  numbers[1] = call.has_raised ? 1 : 0;
  return call.caller;
}
}

}  // namespace leakloop::preload
