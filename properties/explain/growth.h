#pragma once

#include "properties/model/predict.h"
#include "properties/trace/report.h"

namespace leakloop {

GrowthExplanation explain_growth(const loop::Program& program, const loop::Budget& budget, const Trace& trace,
                                 const model::Course& course, Rules rules = Rules::Engine);

}  // namespace leakloop
