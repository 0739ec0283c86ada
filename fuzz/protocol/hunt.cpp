#include "fuzz/protocol/hunt.h"

#include "properties/plumbing/json.h"
#include "properties/plumbing/process.h"

namespace leakloop::fuzz {

std::string Hunt::encode() const {
  return dump({{"device", target.engine.device},
               {"defects", target.engine.defects},
               {"python", target.python.value_or("")},
               {"role", role},
               {"goal", goal},
               {"pinned", pinned},
               {"full_budget", full_budget},
               {"seed", seed},
               {"runs", runs},
               {"seconds", seconds},
               {"corpus", corpus},
               {"feedback", feedback},
               {"has_loops", has_loops},
               {"steps", steps ? Json{steps->target, steps->python, steps->device, steps->sweeps} : Json()},
               {"muted", mutes.entries()},
               {"job", job},
               {"jobs", jobs}});
}

Hunt Hunt::from_environment() {
  Hunt hunt;
  const std::string text = environment_variable(kHuntVariable);
  if (text.empty()) return hunt;
  const Json json = Json::parse(text);
  const auto read = [&](const char* key, auto& field) { field = json.value(key, field); };
  read("device", hunt.target.engine.device);
  read("defects", hunt.target.engine.defects);
  if (const std::string python = json.value("python", ""); !python.empty()) hunt.target.python = python;
  read("role", hunt.role);
  read("goal", hunt.goal);
  read("pinned", hunt.pinned);
  read("full_budget", hunt.full_budget);
  read("seed", hunt.seed);
  read("runs", hunt.runs);
  read("seconds", hunt.seconds);
  read("corpus", hunt.corpus);
  read("feedback", hunt.feedback);
  read("has_loops", hunt.has_loops);
  if (const Json steps = json.value("steps", Json()); !steps.is_null())
    hunt.steps = {steps.at(0), steps.at(1), steps.at(2), steps.at(3), hunt.goal == Goal::Waste};
  for (const Json& entry : json.value("muted", Json::array()))
    hunt.mutes.add(entry[0].get<std::string>(), entry[1].get<std::string>());
  read("job", hunt.job);
  read("jobs", hunt.jobs);
  return hunt;
}

}  // namespace leakloop::fuzz
