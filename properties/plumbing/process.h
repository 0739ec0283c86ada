#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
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

  /// The path at which a server makes a process for each connection, and ends it with the connection.
  struct Socket {
    std::string path;
  };

  explicit Process(const Command& command);
  explicit Process(const Socket& server);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void send(std::string_view text) const;
  /// Our end of the socket that the child has as kEventDescriptor.
  int events() const { return events_; }
  /// Waits for it to end, and says whether it ended well.
  bool wait();
  /// Its exit code, once `wait` has returned; -1 if a signal ended it.
  int exit_code() const;
  /// The signal that ended it, once `wait` has returned; zero if it exited.
  int ending_signal() const;
  /// Whether that signal came from outside, as the out-of-memory killer's does, rather than from a crash.
  bool was_killed() const;
  /// Ends its input, so that it reads the end of the file.
  void close_input() const;
  std::string log() const;

 private:
  std::filesystem::path log_;
  pid_t pid_ = 0;
  int events_ = -1;
  int status_ = 0;
};

/// Splits what arrives on a file descriptor into lines.
class LineReader {
 public:
  /// Reads once, and waits if there is nothing yet. It returns false at the end of the file.
  bool read_from(int descriptor);
  /// The next whole line that has been read, without its ending.
  std::optional<std::string> take_line();
  /// Waits for the next line. There is none at the end of the file.
  std::optional<std::string> wait_for_line(int descriptor);

 private:
  std::string buffer_;
  std::size_t taken_ = 0;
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
