// The CUDA device is a module of its own, because merely linking cuBLAS slows every process start.

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "engine/devices/cuda_module.h"

namespace leakloop::engine {
namespace {

std::filesystem::path find_module() {
  if (const char* named = std::getenv("LEAKLOOP_CUDA_MODULE")) return std::filesystem::absolute(named);
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::filesystem::path module = (programs / "../lib/leakloop/cuda.so").lexically_normal();
  if (!std::filesystem::exists(module)) {
    throw DeviceError("cannot use cuda: this build has no CUDA module (" + module.string() +
                      "); install the CUDA toolkit and build again");
  }
  return module;
}

}  // namespace

std::shared_ptr<Device> cuda_device() { return cuda_device(find_module().string()); }

std::shared_ptr<Device> cuda_device(const std::string& module_file) {
  // Never unloaded: the CUDA runtime does not survive it.
  void* module = dlopen(module_file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "leakloop_open_cuda");
  if (entry == nullptr) throw DeviceError(std::string("cannot use cuda: ") + dlerror());

  std::string problem;
  std::shared_ptr<Device> device(reinterpret_cast<decltype(&leakloop_open_cuda)>(entry)(&problem));
  if (!device) throw DeviceError("cannot use cuda: " + problem);
  return device;
}

}  // namespace leakloop::engine
