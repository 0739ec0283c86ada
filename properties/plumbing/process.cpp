#include "properties/plumbing/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <sstream>
#include <utility>

namespace leakloop {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

fs::path beside_us(const std::string& name) {
  return fs::read_symlink("/proc/self/exe").parent_path() / name;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(const Command& command) : log_(command.folder / "log") {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment;
  for (const auto& [name, value] : command.environment)
    environment.push_back(fmt::format("{}={}", name, value));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string inherited = *entry;
    if (!command.environment.contains(inherited.substr(0, inherited.find('='))))
      environment.push_back(inherited);
  }
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(environment);

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to("make a socket pair");
  pid_ = fork();
  if (pid_ == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int log = open(log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (chdir(command.folder.c_str()) == 0 && dup2(log, STDOUT_FILENO) >= 0 &&
        dup2(log, STDERR_FILENO) >= 0 && dup2(ends[1], kEventDescriptor) >= 0) {
      execve(argv[0], argv.data(), envp.data());
    }
    perror(argv[0]);
    _exit(127);
  }
  close(ends[1]);
  events_ = ends[0];
  if (pid_ < 0) fail_to("start " + arguments[0]);
  setpgid(pid_, pid_);  // whichever of the two runs first
}

Process::Process(const Socket& server) : events_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_un address{AF_UNIX, {}};
  server.path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (connect(events_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    fail_to("connect to " + server.path);
}

Process::~Process() {
  if (pid_ > 0) kill(-pid_, SIGKILL);
  wait();
  close(events_);
}

bool Process::wait() {
  // What it writes is read and dropped, or it could wait for us for ever.
  for (std::array<char, 4096> piece; pid_ > 0;) {
    const ssize_t count = read(events_, piece.data(), piece.size());
    if (count == 0 || (count < 0 && errno != EINTR)) break;
  }
  while (pid_ > 0 && waitpid(pid_, &status_, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status_ == 0;
}

int Process::exit_code() const { return WIFEXITED(status_) ? WEXITSTATUS(status_) : -1; }

int Process::ending_signal() const { return WIFSIGNALED(status_) ? WTERMSIG(status_) : 0; }

bool Process::was_killed() const {
  return std::ranges::count(std::array{SIGKILL, SIGTERM, SIGINT, SIGHUP}, ending_signal()) > 0;
}

void Process::close_input() const { shutdown(events_, SHUT_WR); }

void Process::send(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = ::send(events_, text.data(), text.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;  // it has ended, which the reader will find out
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string Process::log() const {
  std::ostringstream text;
  text << std::ifstream(log_).rdbuf();
  return text.str();
}

bool LineReader::read_from(int descriptor) {
  std::array<char, 1 << 16> piece;
  const ssize_t count = read(descriptor, piece.data(), piece.size());
  if (count <= 0) return count < 0 && errno == EINTR;
  buffer_.erase(0, std::exchange(taken_, 0)).append(piece.data(), count);
  return true;
}

std::optional<std::string> LineReader::take_line() {
  const std::size_t end = buffer_.find('\n', taken_);
  if (end == std::string::npos) return std::nullopt;
  const std::size_t start = std::exchange(taken_, end + 1);
  return buffer_.substr(start, end - start);
}

std::optional<std::string> LineReader::wait_for_line(int descriptor) {
  std::optional<std::string> line = take_line();
  while (!line && read_from(descriptor)) line = take_line();
  return line;
}

void become(std::vector<std::string> arguments) {
  execv(arguments[0].c_str(), pointers_to(arguments).data());
  fail_to("start " + arguments[0]);
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path shared_data() { return beside_us("../share/leakloop").lexically_normal(); }

bool has_sibling_program(const std::string& name) { return fs::exists(beside_us(name)); }

fs::path sibling_program(const std::string& name) {
  fs::path program = beside_us(name);
  if (!fs::exists(program)) {
    throw std::runtime_error(
        program.string() + " is missing: the fuzzers are built only with Clang and its sanitizer libraries");
  }
  return program;
}

}  // namespace leakloop
