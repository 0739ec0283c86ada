#pragma once

#include "properties/model/predict.h"

namespace leakloop {

/// Memory that each period adds.
struct Kept {
  std::string what;  ///< "saved output float32[8, 16] of Tanh"
  std::int64_t bytes = 0;
  int line = 0;                  ///< that made it
  std::int64_t shown_bytes = 0;  ///< if less than `bytes`, a view pins a larger base
};

/// Why a loop grows by its own fault.
struct GrowthExplanation {
  std::string cause;                  ///< free of names and sizes: "a running total of graphs"
  std::optional<std::string> holder;  ///< empty for a cycle
  int line = 0;                       ///< that keeps the memory
  int made_line = 0;
  std::vector<std::string> chain;
  std::vector<Kept> kept;  ///< largest first
};

GrowthExplanation explain_growth(const loop::Program& program, const loop::Budget& budget, const Trace& trace,
                                 const model::Course& course);

}  // namespace leakloop
