#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/core/defects.h"
#include "engine/core/object.h"
#include "engine/memory/caching_allocator.h"

namespace leakloop::engine {

class BackwardPass;
class Observer;
class SavedTensorHooks;

/// How many of one kind of object are alive, and how many were ever made.
struct Tally {
  std::int64_t live = 0;
  std::int64_t made = 0;
};

/// A member that counts its owner in a tally.
class Counted {
 public:
  explicit Counted(Tally& tally) : tally_(tally), number_(++tally.made) { ++tally.live; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --tally_.live; }

  /// Counts from 1 in the order of making.
  std::int64_t number() const { return number_; }

 private:
  Tally& tally_;
  std::int64_t number_;
};

/// What PyTorch keeps in thread-local and global variables.
struct AutogradState {
  bool grad_enabled = true;
  bool is_inference = false;  ///< Storage that is made meanwhile can never be saved for backward.
  std::vector<Ref<SavedTensorHooks>> saved_tensor_hooks;  ///< innermost last
  BackwardPass* pass = nullptr;                           ///< the innermost one running
  Observer* observer = nullptr;
  std::uint64_t random_stream = 0;
  /// See Note [Saved tensors are snapshots], and SiblingHooks.
  bool owns_as_pytorch = false;
  Tally nodes, saved, hooks;
  std::int64_t operations = 0;  ///< ops applied and nodes run
};

/// All the state of one engine; there is none elsewhere. Destroying it frees everything, cycles included,
/// so it must outlive its tensors. It belongs to one thread at a time.
class Context {
 public:
  explicit Context(std::shared_ptr<Device> device = cpu_device(), Defects defects = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Device& device() const { return *device_; }
  CachingAllocator& allocator() { return allocator_; }
  const MemoryStats& memory() const { return allocator_.stats(); }
  AutogradState& autograd() { return autograd_; }
  const AutogradState& autograd() const { return autograd_; }
  bool planted(Defect defect) const { return defects_.has(defect); }

  /// Whether new storage is the host's, and takes nothing from the allocator. If this is empty, an op's
  /// result is the host's if all its inputs are. The host's storage has no data, so it is only for a device
  /// that computes nothing.
  std::optional<bool> allocates_on_host;

  /// Every live object by slot; free slots are null.
  std::span<Object* const> objects() const { return objects_; }
  /// Stands for the context where it holds objects itself.
  Object& root() const { return *root_.object(); }

 private:
  friend class Object;
  void add_object(Object& object);
  void remove_object(const Object& object);
  void destroy(Object* object) noexcept;

  std::shared_ptr<Device> device_;
  Defects defects_;
  CachingAllocator allocator_;
  AutogradState autograd_;
  std::vector<Object*> objects_;
  std::vector<std::uint32_t> free_slots_;
  std::vector<Object*> unreferenced_;  // see Note [Teardown without recursion]
  bool destroying_ = false;
  std::uint64_t next_serial_ = 0;
  AnyRef root_;
};

/// Sets a variable for the length of a scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(before_); }

 private:
  T& variable_;
  T before_;
};

struct GradMode : Scoped<bool> {
  GradMode(Context& context, bool enabled) : Scoped(context.autograd().grad_enabled, enabled) {}
};

struct NoGrad : GradMode {
  explicit NoGrad(Context& context) : GradMode(context, false) {}
};

}  // namespace leakloop::engine
