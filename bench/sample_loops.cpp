// Prints generated loops as lines of JSON, each with the figures that plain `check` predicts for PyTorch, and
// the time that generating and checking it took under the engine's rules. The scripts that run the same loops
// on PyTorch read this.
//
//     leakloop-sample FIRST_SEED COUNT [DEVICE]

#include <chrono>

#include "properties/check/pytorch_rules.h"
#include "properties/generate/generator.h"
#include "properties/loop/printer.h"
#include "properties/plumbing/json.h"
#include "properties/targets/engine_target.h"

namespace leakloop {
namespace {

void sample(std::uint64_t seed, Target& target) {
  const CheckOptions options{.budget = loop::Budget::for_campaigns(),
                             .invariants = Invariants::standard().without(Invariant::Allocator),
                             .explain_growth = false};
  const auto start = std::chrono::steady_clock::now();
  auto [program, prediction] = generate::generate(seed);
  check(program, std::move(prediction), target, options);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const Report report = check_for_pytorch(program, target, options);

  Json bytes = Json::array();
  Json nodes = Json::array();
  for (const loop::Usage& usage : report.trace.iterations) {
    bytes.push_back(usage.live.bytes);
    nodes.push_back(usage.live.nodes);
  }
  const std::optional<Raised>& error = report.trace.error;
  fmt::print("{}\n", dump({{"seed", seed},
                           {"loop", loop::print(program.loop)},
                           {"verdict", name_of(report.verdict)},
                           {"bytes", bytes},
                           {"nodes", nodes},
                           {"cycle", report.prediction.course ? report.prediction.course->cycle : 1},
                           {"error", error ? Json(error->type + ": " + error->message) : Json()},
                           {"seconds", seconds.count()}}));
}

}  // namespace
}  // namespace leakloop

int main(int argc, char** argv) {
  try {
    if (argc != 3 && argc != 4)
      throw std::invalid_argument("usage: leakloop-sample FIRST_SEED COUNT [DEVICE]");
    const std::unique_ptr<leakloop::Target> target =
        leakloop::engine_target({.device = argc == 4 ? argv[3] : "meta"});
    const std::uint64_t first = std::stoull(argv[1]);
    for (std::uint64_t seed = first; seed < first + std::stoull(argv[2]); ++seed) {
      leakloop::sample(seed, *target);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
