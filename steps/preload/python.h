#pragma once

// The few parts of Python's C interface that this library uses. They have been the same since Python 3.9, so
// one build serves every Python. The symbols are weak because a launcher script's shell loads this library
// too.

#include <array>
#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

struct PyTypeObject;
struct PyObject {
  std::ptrdiff_t ob_refcnt;
  PyTypeObject* ob_type;
};

using visitproc = int (*)(PyObject*, void*);

/// The beginning of a type object.
struct PyTypeObject {
  PyObject ob_base;
  std::array<void*, 2> up_to_basicsize;
  std::size_t tp_basicsize, tp_itemsize;
  void (*tp_dealloc)(PyObject*);
  std::array<void*, 14> up_to_flags;
  unsigned long tp_flags;
  const char* tp_doc;
  int (*tp_traverse)(PyObject*, visitproc, void*);
  std::array<void*, 8> up_to_base;
  PyTypeObject* tp_base;
  std::array<void*, 17> up_to_finalize;
};

[[gnu::weak]] extern PyTypeObject PyTuple_Type, PyList_Type, PyDict_Type, PyLong_Type;

[[gnu::weak]] void PyEval_SetTrace(int (*)(PyObject*, PyObject*, int, PyObject*), PyObject*);
[[gnu::weak]] PyObject* PyFrame_GetCode(PyObject*);
[[gnu::weak]] int PyFrame_GetLineNumber(PyObject*);
[[gnu::weak]] PyObject* PyObject_GetAttr(PyObject*, PyObject*);
[[gnu::weak]] PyObject* PyObject_GetAttrString(PyObject*, const char*);
[[gnu::weak]] PyObject* PyMapping_GetItemString(PyObject*, const char*);
[[gnu::weak]] std::ptrdiff_t PyObject_Size(PyObject*);
[[gnu::weak]] unsigned long PyLong_AsUnsignedLongMask(PyObject*);
[[gnu::weak]] PyObject* PyUnicode_InternFromString(const char*);
[[gnu::weak]] const char* PyUnicode_AsUTF8(PyObject*);
[[gnu::weak]] void PyErr_Clear();
[[gnu::weak]] void Py_DecRef(PyObject*);
}
// NOLINTEND(readability-identifier-naming)

namespace leakloop::preload {

/// The events of a trace function.
constexpr int kCallEvent = 0, kExceptionEvent = 1, kLineEvent = 2, kReturnEvent = 3;

/// Bits of `tp_flags`.
constexpr unsigned long kHasManagedFields = 3U << 3U, kHasGc = 1U << 14U,
                        kIsIntOrText = 1U << 24U | 3U << 27U, kIsMetaclass = 1U << 31U;

}  // namespace leakloop::preload
