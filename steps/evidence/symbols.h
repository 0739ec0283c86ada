#pragma once

// Names places in programs and libraries, from their symbol tables and their debug information.

#include <map>
#include <memory>

#include "properties/trace/evidence.h"

namespace leakloop::steps::evidence {

class Symbols {
 public:
  Symbols();
  ~Symbols();

  /// The function at this address of the file, after those that were inlined into it there.
  std::vector<Frame> frames_at(const std::string& file, std::uint64_t address);
  /// The name of a static variable, or an empty text.
  std::string variable_at(const std::string& file, std::uint64_t address, bool is_thread_local);

 private:
  class File;
  File& open(const std::string& file);

  std::map<std::string, std::unique_ptr<File>> files_;
};

/// A demangled name without its result, template arguments and parameters.
std::string without_arguments(std::string_view name);

}  // namespace leakloop::steps::evidence
