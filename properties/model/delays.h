#pragma once

#include "properties/loop/interpreter.h"

namespace leakloop::model {

/// For how many cycles what a loop carries may hide where it is heading.
struct Delays {
  /// The variables and attributes that can pass a graph on. A value may take a cycle to go through each.
  int relays = 0;
  /// How long it may take until the containers hold only what was made on the present course. A queue that
  /// starts full of placeholders rises for that long, without any change in its length.
  std::int64_t turnover = 0;
  /// The most objects in any container that is being changed. The loop may take a cycle to read each of them,
  /// and only then meet what it is storing now.
  std::int64_t unread = 0;
};

/// The present course has held since `window_start`.
Delays delays_of(const loop::Interpreter& interpreter, int window_start, int last_cycle_start);

}  // namespace leakloop::model
