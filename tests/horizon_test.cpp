// The verdict on generated control flow, against a far longer plain run of the model.

#include "properties/generate/draft.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

using generate::fill;
using generate::Text;

/// Writes loops in which integers and flags, carried in every way, decide whether a tensor is kept.
class ControlFlow {
 public:
  explicit ControlFlow(std::uint64_t seed) : random_(seed) {}

  Text loop() {
    const Text set_up =
        fill("xs = []; a = $; b = $; f = $; q = deque([$] * $); h = [$] * $; t = ($, $, $); d = {$: 1}",
             {constant(), constant(), flag(), constant(), length(), constant(), length(), constant(),
              constant(), constant(), length()});
    Text body;
    for (auto count = random_.between(1, 4); count > 0; --count) body += update() + "\n";
    return loop_with(set_up, fill("$if $: xs.append(w + 1)", {body, condition()}));
  }

 private:
  Text constant() { return random_.of({"0", "0", "1", "2", "-3", "30", "-70", "400"}); }
  Text length() { return random_.of({"1", "4", "9", "40"}); }
  Text flag() { return random_.of({"False", "True"}); }

  Text integer(int depth = 2) {
    if (depth == 0 || random_.percent(40))
      return random_.of({constant(), Text("i"), Text("i"), Text("a"), Text("b"), Text("q[0]"), Text("t[0]"),
                         Text("len(h)"), Text("h[-1]"), Text("h[i]")});
    if (random_.percent(20))
      return fill(random_.of({"($ % $)", "($ // $)", "min($, $)"}), {integer(depth - 1), length()});
    return fill("($ $ $)", {integer(depth - 1), random_.of({"+", "-", "-", "*"}), integer(depth - 1)});
  }

  Text condition() {
    if (random_.percent(25)) return random_.of({"f", "not f", "q[0]", "i in d"});
    return fill("$ $ $", {integer(), random_.of({">", "<", "==", "!="}), integer(1)});
  }

  Text update() {
    const Text change = random_.of({"a = $", "a += $", "b, a = a, $", "q.append($); q.popleft()",
                                    "h.append($)", "t = (t[1], t[2], $)", "d[$] = 1"});
    if (random_.percent(15)) return "f = " + condition();
    const Text statement = fill(change, {integer()});
    return random_.percent(25) ? fill("if $: $", {condition(), statement}) : statement;
  }

  generate::Random random_;
};

TEST(Horizon, AgreesWithAFarLongerRunOfGeneratedControlFlow) {
  const char* wanted = std::getenv("LEAKLOOP_RUNS");
  const int runs = wanted != nullptr ? std::stoi(wanted) : 400;
  std::map<Verdict, int> verdicts;
  for (int seed = 0; seed < runs; ++seed) {
    const Text text = ControlFlow(seed).loop();
    const loop::Program program = program_of(text);
    model::Prediction prediction;
    try {
      prediction = model::predict(program, {.iterations = 600});
    } catch (const loop::Refusal&) {
      continue;  // An integer has outgrown 64 bits.
    }
    ++verdicts[expectation(prediction)];
    if (!prediction.course) continue;
    const int seen = static_cast<int>(prediction.trace.iterations.size());
    const int cycle = prediction.course->cycle;
    const Trace longer = model::run_on_model(program, {.iterations = 1500 + 4 * seen});
    if (longer.refusal) continue;
    ASSERT_FALSE(longer.error) << text;
    const std::int64_t rise =
        longer.iterations.back().live.bytes - longer.iterations.end()[-1 - cycle].live.bytes;
    if (expectation(prediction) == Verdict::Grows) {
      ASSERT_GT(rise, 0) << text;
    } else {
      ASSERT_EQ(longer.iterations.back().live, prediction.trace.iterations.back().live) << text;
    }
  }
  EXPECT_GT(verdicts[Verdict::Steady], runs / 10);
  EXPECT_GT(verdicts[Verdict::Grows], runs / 10);
}

}  // namespace
}  // namespace leakloop::tests
