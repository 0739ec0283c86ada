// Writes down the native frames of a crash, from which it gets its signature.

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <span>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_set_report_fd(std::intptr_t descriptor);

namespace {

constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

int crash_log = -1;
std::array<struct sigaction, NSIG> earlier_handlers;
std::array<void*, 64> frames;

void write_frames(int signal) {
  sigaction(signal, &earlier_handlers[signal], nullptr);
  const int count = backtrace(frames.data(), frames.size());
  backtrace_symbols_fd(frames.data(), count, crash_log);
  // Those lines count from the nearest symbol, and debug information needs the address within the file.
  for (void* frame : std::span(frames).first(count)) {
    Dl_info symbol{};
    link_map* library = nullptr;
    if (dladdr1(frame, &symbol, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0) continue;
    std::array<char, 4096> line;
    const int size =
        std::snprintf(line.data(), line.size(), "place %lu %s\n",
                      reinterpret_cast<std::uintptr_t>(frame) - library->l_addr, symbol.dli_fname);
    if (write(crash_log, line.data(), std::min<std::size_t>(size, line.size())) < 0) break;
  }
  raise(signal);
}

}  // namespace

/// From now on, a crash writes its frames to the descriptor, and then goes to the handler that is there now.
extern "C" void leakloop_log_crashes(int descriptor) {
  crash_log = descriptor;
  if (__sanitizer_set_report_fd != nullptr) __sanitizer_set_report_fd(descriptor);
  backtrace(frames.data(), 1);  // The first call loads the unwinder, which a signal handler must not do.
  struct sigaction action{};
  action.sa_handler = write_frames;
  action.sa_flags = SA_ONSTACK | SA_NODEFER;
  for (const int signal : kFatalSignals) sigaction(signal, &action, &earlier_handlers[signal]);
}
