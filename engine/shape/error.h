#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace leakloop {

/// The Python exception that PyTorch raises for the same mistake.
enum class ErrorKind : std::uint8_t { Runtime, Index, Type, Value, Attribute, ZeroDivision, Key };

/// A mistake by the caller. Broken internal assumptions are `std::logic_error` instead.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// Something that PyTorch allows and leakloop does not implement.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A stated limit was reached.
struct LimitExceeded : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  // The text is gone before the throw, so the unwinder need not stop here to free it.
  const auto error = [&] { return Error(kind, fmt::format(format, std::forward<Args>(args)...)); };
  throw error();
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::Runtime, format, std::forward<Args>(args)...);
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace leakloop
