// Writes down the native frames of a crash, from which it gets its signature.

#include <execinfo.h>

#include <array>
#include <csignal>

namespace {

constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

int crash_log = -1;
std::array<struct sigaction, NSIG> earlier_handlers;
std::array<void*, 64> frames;

void write_frames(int signal) {
  sigaction(signal, &earlier_handlers[signal], nullptr);
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), crash_log);
  raise(signal);
}

}  // namespace

/// From now on, a crash writes its frames to the descriptor, and then goes to the handler that is there now.
extern "C" void leakloop_log_crashes(int descriptor) {
  crash_log = descriptor;
  backtrace(frames.data(), 1);  // The first call loads the unwinder, which a signal handler must not do.
  struct sigaction action{};
  action.sa_handler = write_frames;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (const int signal : kFatalSignals) sigaction(signal, &action, &earlier_handlers[signal]);
}
