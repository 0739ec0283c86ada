#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "properties/plumbing/files.h"

namespace leakloop {

constexpr int kEventDescriptor = 3;

/// A child process in a group of its own. It does not outlive this object, or this process.
class Process {
 public:
  struct Command {
    std::vector<std::string> arguments;
    std::map<std::string, std::string> environment;  ///< on top of ours
    std::filesystem::path folder;                    ///< it runs there, and its output goes to `log` there
  };

  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void send(std::string_view text) const;
  /// Our end of the socket that the child has as kEventDescriptor.
  int events() const { return events_; }
  /// Waits for it to end, and says whether it ended well.
  bool wait();
  std::string log() const;

 private:
  std::filesystem::path log_;
  pid_t pid_ = 0;
  int events_ = -1;
};

/// Runs a program in place of this one.
[[noreturn]] void become(std::vector<std::string> arguments);

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// A program that was built beside this one. Throws if it is not there.
std::filesystem::path sibling_program(const std::string& name);
bool has_sibling_program(const std::string& name);
/// The folder of the corpus and the Python package that came with this program.
std::filesystem::path shared_data();

}  // namespace leakloop
