#include "properties/shrink/shrink.h"

#include "properties/shrink/shrinking.h"

namespace leakloop {
namespace {

using shrinker::Shrinking;

void run_passes(Shrinking& shrinking) {
  using namespace shrinker;
  for (int before = -1; std::exchange(before, shrinking.improvements()) != shrinking.improvements();) {
    for (const auto pass : {drop_statements, unwrap_blocks, inline_functions, bypass_ops, shrink_numbers,
                            simplify_ops, inline_variables}) {
      pass(shrinking);
    }
  }
}

/// A repro should run to its end under `python`, so an error that the finding needs is caught.
bool catch_error(Shrinking& shrinking) {
  if (!shrinking.raises()) return false;
  loop::Loop candidate = shrinking.loop();
  loop::Stmt guard{
      .kind = loop::Stmt::Kind::Try, .body = std::move(candidate.body()), .orelse = {loop::Stmt{}}};
  candidate.body() = {std::move(guard)};
  return shrinking.accept_any(candidate);
}

}  // namespace

loop::Loop shrink(loop::Loop loop, const std::string& signature, Target& target,
                  const CheckOptions& options) {
  Shrinking shrinking(std::move(loop), signature, target, options);
  run_passes(shrinking);
  if (catch_error(shrinking)) run_passes(shrinking);
  shrinker::rename_in_order(shrinking);
  return shrinking.loop();
}

}  // namespace leakloop
