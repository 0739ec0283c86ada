#pragma once

#include "properties/loop/program.h"
#include "properties/targets/profile.h"
#include "properties/trace/plan.h"
#include "properties/trace/trace.h"

namespace leakloop {

/// The versions of a framework and of what it runs on.
struct Release {
  std::string version, python, system;
};

/// An implementation of autograd under test.
class Target {
 public:
  virtual ~Target() = default;
  virtual std::string name() const = 0;
  /// The framework's versions. It is null for a target that runs inside this process.
  virtual const Release* release() const { return nullptr; }
  /// By default, a target that names a release is treated as PyTorch is.
  virtual const TargetProfile& profile() const {
    return release() != nullptr ? kPyTorchProfile : kMachineProfile;
  }
  /// Whether it can be held to the model statement by statement.
  bool is_transparent() const { return profile().follows_model(); }
  virtual Trace run(const loop::Program& program, const Plan& plan) = 0;
};

}  // namespace leakloop
