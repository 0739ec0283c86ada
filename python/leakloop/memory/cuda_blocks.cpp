// Enters the blocks of PyTorch's CUDA caching allocator into the books. No header of NVIDIA's need be there,
// so that allocator is known only as a `c10::Allocator`. It cannot be replaced as the cpu's is, because
// `record_stream` recognises its blocks by their deleter.

#include <c10/core/Allocator.h>

#include <cstring>
#include <utility>

#include "blocks.h"
#include "redirect.h"

extern "C" [[gnu::weak]] void leakloop_fake_gpu_forget(const void* memory, std::size_t bytes);

using namespace leakloop::blocks;
using namespace leakloop::redirect;

namespace {

// NOLINTBEGIN(*-no-int-to-ptr)

Word report_to_profiler, allocate_block;
template <std::size_t Workspace>
Word takes_workspace;
template <std::size_t Number>
using Argument = void*;
thread_local std::int64_t last_device = 0;

/// The allocator tells the profiler of each block that it gives out or takes back, while it holds its lock.
template <class Size>
void on_report(void* memory, std::int64_t change, Size allocated, Size reserved, c10::Device device) {
  if (device.is_cuda()) {
    if (leakloop_fake_gpu_forget != nullptr) leakloop_fake_gpu_forget(memory, std::abs(change));
    const std::int64_t index = static_cast<unsigned char>(device.index());
    const std::lock_guard<std::mutex> lock(stats().mutex);
    if (change > 0) stats().enter(memory, change, last_device = index, allocated);
    if (change < 0) stats().remove(memory);
    stats().on(index).live = allocated;
  }
  reinterpret_cast<decltype(&on_report<Size>)>(report_to_profiler)(memory, change, allocated, reserved,
                                                                   device);
}

/// The type of the profiler's sizes has changed between releases.
template <class Size>
Redirection redirection_of(void (*report)(void*, std::int64_t, Size, Size, c10::Device)) {
  return {report_to_profiler = reinterpret_cast<Word>(report), reinterpret_cast<Word>(&on_report<Size>)};
}

c10::DataPtr on_allocate(c10::Allocator* allocator, std::size_t bytes) {
  c10::DataPtr memory;
  try {
    memory = reinterpret_cast<decltype(&on_allocate)>(allocate_block)(allocator, bytes);
  } catch (...) {
    stats().note_failure(last_device);
    throw;
  }
  std::unique_lock<std::mutex> lock(stats().mutex);
  if (Block* found = stats().blocks.find(memory.get())) {
    Block& block = *found;
    block.rounding = block.bytes - static_cast<std::int64_t>(bytes);
    stats().on(block.device).rounding += block.rounding;
    stats().announce(memory.get(), lock);
  }
  return memory;
}

/// Wraps a call of cuBLAS's whose argument with that number is a workspace. All its arguments are
/// integers or pointers.
template <std::size_t Workspace, class... Arguments>
int on_workspace(Arguments... arguments) {
  {
    const std::lock_guard<std::mutex> lock(stats().mutex);
    Block* found = stats().blocks.find(std::array<void*, sizeof...(Arguments)>{arguments...}[Workspace]);
    if (found != nullptr && std::exchange(found->phase, kWorkspace) != kWorkspace)
      stats().on(found->device).workspaces += found->bytes - found->rounding;
  }
  return reinterpret_cast<int (*)(Arguments...)>(takes_workspace<Workspace>)(arguments...);
}

template <std::size_t Workspace, std::size_t... Numbers>
void follow_workspace(const char* call, std::index_sequence<Numbers...> /*arguments*/,
                      std::vector<Redirection>& redirections) {
  const auto wrapper = &on_workspace<Workspace, Argument<Numbers>...>;
  takes_workspace<Workspace> = find_function("libtorch_cuda.so", call);
  if (takes_workspace<Workspace> != 0)
    redirections.push_back({takes_workspace<Workspace>, reinterpret_cast<Word>(wrapper)});
}

}  // namespace

/// It does nothing unless PyTorch is built for CUDA, and does not start CUDA.
extern "C" void leakloop_follow_cuda_blocks() {
  const Word variable = find_function("libc10_cuda.so", "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
  const Word allocator = variable != 0 ? *reinterpret_cast<Word*>(variable) : 0;
  if (allocator == 0) return;
  std::vector<Redirection> redirections{redirection_of(&c10::reportMemoryUsageToProfiler)};
  follow_workspace<1>("cublasSetWorkspace_v2", std::make_index_sequence<3>(), redirections);
  follow_workspace<13>("cublasLtMatmul", std::make_index_sequence<16>(), redirections);
  leakloop::redirect::apply(redirections);

  // A pointer to a virtual method begins with its offset in the table of methods, perhaps with a flag.
  const auto method = &c10::Allocator::allocate;
  Word offset = 0;
  std::memcpy(&offset, &method, sizeof(offset));
  const auto* slot = *reinterpret_cast<Word**>(allocator) + offset / sizeof(Word);
  allocate_block = *slot;
  overwrite(slot, reinterpret_cast<Word>(&on_allocate));
}

// NOLINTEND(*-no-int-to-ptr)
