// Notes which lines of Python a step reaches. A trace function in Python would cost several times the step,
// and sys.monitoring needs Python 3.12.

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "properties/plumbing/hash.h"
#include "steps/preload/python.h"

extern "C" {
/// The step sets this before a statement. While it is not zero, a line is a new feature for each value, and
/// for each order of magnitude of its count.
std::uint32_t leakloop_context = 0;
}

namespace {

constexpr unsigned kIndexBits = 20;
constexpr std::uint32_t kCountedFlag = 1U << kIndexBits;

/// A path's first character says whether the files under it are traced ('+') or not ('-'). The first path
/// that matches decides, and a null pointer ends the list.
const char* const* path_rules = nullptr;

struct File {
  PyObject* name = nullptr;  ///< It is owned, so that no other name can take its address.
  std::uint64_t hash = 0;    ///< It is zero if the file is not traced.
};
std::array<File, 1024> recent_files;
PyObject* current_frame = nullptr;
std::uint64_t current_file = 0;

std::array<std::uint8_t, 1U << kIndexBits> counts;
std::array<std::uint32_t, 1U << 14U> reached;
std::size_t reached_size = 0;

std::uint64_t hash_if_traced(PyObject* name) {
  const char* text = PyUnicode_AsUTF8(name);
  if (text == nullptr) {
    PyErr_Clear();
    return 0;
  }
  const std::string_view path = text;
  const char* const* rule = path_rules;
  while (*rule != nullptr && !path.starts_with(*rule + 1)) ++rule;
  if (*rule != nullptr && **rule == '-') return 0;
  std::uint64_t hash = 1;
  for (const char c : path) hash = leakloop::mix(hash, c);
  return hash | 1U;
}

std::uint64_t file_of(PyObject* frame) {
  static PyObject* attribute = nullptr;
  if (attribute == nullptr) attribute = PyUnicode_InternFromString("co_filename");
  PyObject* code = PyFrame_GetCode(frame);
  PyObject* name = PyObject_GetAttr(code, attribute);
  Py_DecRef(code);
  File& file = recent_files[leakloop::mix(0, std::bit_cast<std::uintptr_t>(name)) % recent_files.size()];
  if (file.name != name) file.hash = hash_if_traced(name);
  Py_DecRef(file.name);
  file.name = name;
  return file.hash;
}

int trace(PyObject* /*unused*/, PyObject* frame, int event, PyObject* /*unused*/) {
  if (event != leakloop::preload::kLineEvent) {
    current_frame = nullptr;
    return 0;
  }
  if (frame != current_frame) current_file = file_of(current_frame = frame);
  if (current_file == 0 || reached_size == reached.size()) return 0;
  const std::uint64_t line = leakloop::mix(current_file, PyFrame_GetLineNumber(frame));
  const auto index = static_cast<std::uint32_t>(leakloop::mix(line, leakloop_context) % counts.size());
  if (counts[index] == 0) reached[reached_size++] = index | (leakloop_context != 0 ? kCountedFlag : 0);
  if (counts[index] < UINT8_MAX) ++counts[index];
  return 0;
}

}  // namespace

extern "C" void leakloop_start_tracing(const char* const* rules) {
  path_rules = rules;
  leakloop_context = 0;
  reached_size = 0;
  PyEval_SetTrace(trace, nullptr);
}

/// Points `features` to what was reached, and returns how many there are.
extern "C" std::size_t leakloop_stop_tracing(const std::uint32_t** features) {
  PyEval_SetTrace(nullptr, nullptr);
  for (std::size_t i = 0; i < reached_size; ++i) {
    std::uint8_t& count = counts[reached[i] % counts.size()];
    if ((reached[i] & kCountedFlag) != 0) reached[i] += kCountedFlag * (std::bit_width(count) - 1);
    count = 0;
  }
  *features = reached.data();
  return reached_size;
}
