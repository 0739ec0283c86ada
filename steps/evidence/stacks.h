#pragma once

// The stacks of a scan, and the function that a signature names for each.

#include "steps/evidence/graph.h"
#include "steps/evidence/symbols.h"

namespace leakloop::steps::evidence {

/// The function that is responsible for something. Both names are empty if that is the script itself.
struct Site {
  std::string innermost;  ///< outside Python's own library
  std::string own;        ///< outside the framework too
};

constexpr std::string_view kUnnamedStatic = "a static variable of ";

/// Native frames, each a file and an address in it, from the first that is no allocator up to the
/// interpreter.
std::vector<Frame> named_frames(const std::vector<std::pair<std::string, std::uint64_t>>& places,
                                const Rules& rules, Symbols& symbols);

class Stacks {
 public:
  Stacks(const Json& scan, const Rules& rules, Symbols& symbols);

  /// The Python frames from this call outwards.
  std::vector<Frame> python_frames(int call) const;
  /// The native frames of a block's allocation.
  std::vector<Frame> native_frames(const Json& block);

  /// Whether the module or the static variable that begins a holder's path is the target's own.
  bool is_own(const Json& step) const;
  /// Whether any native frame of a block's allocation lies in a library of the target's own.
  bool has_own_frame(const Json& block) const;
  /// Whether the first that is no allocator does.
  bool is_allocated_by_own_code(const Json& block);

  bool has_raised(int call) const { return call != 0 && calls_.at(call).has_raised; }
  Site site_of(int call) const;
  /// The frame of this call's stack that runs the same function as the other call's site, or zero.
  int within_site_of(int call, int other) const;
  /// The first C++ function of the frames, or else the first of any kind. It is empty if none has a name.
  static std::string native_site(const std::vector<Frame>& frames);

  /// The name of the static variable that a step of a holder's path is, or else that of its library.
  std::string static_name(const Json& step);

 private:
  struct Call {
    int caller = 0;
    std::string module;
    Frame frame;
    bool has_raised = false;
    std::string origin;  ///< "script", "python", "base" or "own"
  };

  int outside_python(int call) const;

  const Json& files_;
  const Json& are_files_own_;
  const Rules& rules_;
  Symbols& symbols_;
  std::map<int, Call> calls_;
};

}  // namespace leakloop::steps::evidence
