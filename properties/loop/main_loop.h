#pragma once

#include "properties/loop/syntax.h"

namespace leakloop::loop {

/// Finds the loop that is taken to run for ever, and brings it to the top level: out of `if __name__ ==
/// "__main__"`, out of a `with`, and out of the functions that the script ends by calling. Their variables
/// become globals, which live as long. Every statement keeps its position. Throws Refusal.
Loop around_main_loop(Block file);

}  // namespace leakloop::loop
