#pragma once

namespace leakloop::fuzz {

/// The body of a worker of `leakloop prop` or `leakloop sweep`, whose hunt is in the environment.
void hunt_without_guidance();

}  // namespace leakloop::fuzz
