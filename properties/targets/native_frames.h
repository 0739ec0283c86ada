#pragma once

#include <span>
#include <string>

namespace leakloop {

/// A frame as glibc's backtrace gives it. The symbol is empty for a function that its library does not
/// export.
struct NativeFrame {
  std::string library, symbol, offset;
};

/// Adds to a crash the two innermost functions of the framework, which tell it from other crashes:
/// "SIGSEGV in backward, at Node::apply < Engine::run". The frames are given innermost first.
std::string with_native_place(const std::string& crash, std::span<const NativeFrame> frames);

}  // namespace leakloop
