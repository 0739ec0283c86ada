// Prints generated closed steps as lines of JSON, each with how often it ran and the time that generating and
// checking it took. The benchmark runs the same steps bare.
//
//     leakloop-sample-steps TARGET PYTHON COUNT

#include "properties/plumbing/json.h"
#include "properties/plumbing/stopwatch.h"
#include "steps/generator.h"
#include "steps/printer.h"
#include "steps/runner.h"

int main(int argc, char** argv) {
  using namespace leakloop;
  try {
    if (argc != 4) throw std::invalid_argument("usage: leakloop-sample-steps TARGET PYTHON COUNT");
    steps::Runner runner({.target = argv[1], .python = argv[2]});
    const steps::TargetFile& target = runner.target();
    steps::Generator generator(target);
    generate::Random random(1);
    for (int count = std::stoi(argv[3]); count > 0; --count) {
      const Stopwatch stopwatch;
      const steps::Step step = generator.generate(random);
      const steps::Outcome outcome = runner.screen(step);
      const double seconds = stopwatch.seconds();
      if (outcome.runs.empty()) continue;
      generator.note_work(step, outcome.work());
      Json setups = Json::array();
      for (const int number : steps::instrument(target, step).setups)
        setups.push_back(target.setups[number].code.text);
      fmt::print("{}\n", dump({{"setups", setups},
                               {"step", steps::print_input(target, step)},
                               {"runs", outcome.runs.size()},
                               {"seconds", seconds}}));
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
