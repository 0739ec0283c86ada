#pragma once

#include "properties/loop/program.h"

namespace leakloop::loop {

/// The loop without anything that Python would run and that `compile` has not checked. A file of a working
/// corpus may come from anywhere, and passes through here before any campaign sees it.
Loop without_unchecked_code(Program program);

}  // namespace leakloop::loop
