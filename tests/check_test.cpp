#include "properties/explain/exhaustion.h"
#include "properties/generate/generator.h"
#include "properties/loop/printer.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

struct Case {
  std::string set_up, body;
  std::string_view verdict;
  double bytes_per_iteration = 0;
  int period = 1;
};

void expect_cases(const std::vector<Case>& cases) {
  for (const Case& each : cases) {
    SCOPED_TRACE(each.set_up + "\n--\n" + each.body);
    const Report report = check_text(loop_with(each.set_up, each.body));
    EXPECT_EQ(name_of(report.verdict), each.verdict) << report.message;
    if (report.verdict != Verdict::Steady && report.verdict != Verdict::Grows) continue;
    EXPECT_DOUBLE_EQ(report.bytes_per_iteration, each.bytes_per_iteration);
    EXPECT_EQ(report.period, each.period);
  }
}

TEST(Horizon, ALateStartIsNotSteady) {
  expect_cases({
      {"xs = []", "if i > 700: xs.append(w + 1)", "grows", 16},
      {"xs = []; n = 0; warm_up = 300", "n += 3\nif n >= warm_up * 2: xs.append(w + 1)", "grows", 16},
      {"xs = []; log = []", "log.append(1.0)\nif len(log) > 200: xs.append(w + 1)", "grows", 16},
      {"xs = []", "if (i + 1) % 250 == 0: xs.append(w + 1)", "grows", 16.0 / 250, 250},
      {"xs = []", "if i % 4 == 1 and i % 5 == 2: xs.append(w + 1)", "grows", 16.0 / 20, 20},
      {"xs = []", "if i // 100 > 2: xs.append(w + 1)", "grows", 16},
      {"xs = []; a = b = c = d = e = 0", "a = b; b = c; c = d; d = e; e = i\nif a > 0: xs.append(w + 1)",
       "grows", 16},
      {"xs = []\ndef late(n): return n > 5", "if late(3) or late(i - 90): xs.append(w + 1)", "grows", 16},
      {"xs = [w] * 300", "xs.pop()", "error"},
      {"data = torch.rand(400, 2)", "x = data[i]", "error"},
      {"y = w.exp().sum()", "if i % 70 == 0: y.backward()", "error"},
  });
}

TEST(Horizon, ADecisionThatIsAboutToTurnIsNotSteady) {
  const std::string keep = ": xs.append(w + 1)";
  expect_cases({
      {"xs = []", "if i * i - 30 * i > 400" + keep, "grows", 16},
      {"xs = []; q = deque([False] * 40)", "q.append(True)\nif q.popleft()" + keep, "grows", 16},
      {"xs = []; q = [0] * 40", "q.append(1)\nif q[i] > 0" + keep, "grows", 16},
      {"xs = []; q = [None] * 40", "q = q[1:] + [0.5]\nif q[0] is not None" + keep, "grows", 16},
      {"xs = []; q = ['warm'] * 40", "q.append('go')\nif q.pop(0) == 'go'" + keep, "grows", 16},
      {"xs = []; a = b = c = d = e = f = g = False",
       "a = b; b = c; c = d; d = e; e = f; f = g; g = True\nif a" + keep, "grows", 16},
      {"xs = []; n = 0; v = -60", "v += 1\nn += v\nif n > 0" + keep, "grows", 16},
      {"xs = []", "n = 0\nfor j in range(i): n += j\nif n - 40 * i > 0" + keep, "grows", 16},
      {"xs = []; d = {90: 1}", "if i in d: d = {}\nif not d" + keep, "grows", 16},
      {"xs = []; c = torch.rand(2, 2); q = deque([c] * 90)",
       "q.append(w)\nif q.popleft().requires_grad" + keep, "grows", 16},
      {"xs = []; q = deque([True] * 300)", "q.append(False)\nif q.popleft()" + keep, "steady"},
      {"", "if i * i > 5: pass", "undecided"},
      {"n = 1", "if i == n: n *= 2", "undecided"},
  });
}

TEST(Horizon, NumbersThatDecideNothingOrKeepTheirCourseLeaveItProved) {
  expect_cases({
      {"total = 0; steps = []", "total += i * i\nsteps.append(i)\nif i % 3 == 0: x = sum(steps) / len(steps)",
       "steady"},
      {"size = 4; first = True; log = {}",
       "x = torch.rand(size)\nif first: first = False\nlog[f'step {i}'] = 0.5", "steady"},
      {"on = True; n = 0", "on = not on\nn += 3\nif on and n * 2 > 7: x = w + 1", "steady"},
  });
}

TEST(Horizon, ABoundedRiseIsNotGrowth) {
  expect_cases({
      {"xs = []", "if i < 500: xs.append(w + 1)", "steady"},
      {"q = deque(maxlen=500)", "q.append(w.exp())", "steady"},
      {"xs = []", "xs.append(w.exp())\nxs = xs[-200:]", "steady"},
      {"xs = []", "xs.append(w.exp())\nif len(xs) == 60: xs.clear()", "steady", 0, 60},
      {"xs = [None] * 150", "xs.pop(0)\nxs.append(w.exp())", "steady"},
      {"xs = [None] * 150", "xs = xs[1:] + [w.exp()]", "steady"},
      {"xs = [None] * 40", "xs[i % 40] = w.exp()", "steady"},
      {"x = torch.rand(3)", "x[:] = x[0]", "steady"},
      {"a = b = c = d = e = f = g = w",
       "g = f.exp(); f = e.exp(); e = d.exp(); d = c.exp(); c = b.exp(); b = a.exp()", "steady"},
      {"x = torch.zeros(0)", "x = torch.cat([x, torch.rand(1)])[-90:].clone()", "steady"},
      {"d = {k: None for k in range(150)}", "d[i + 150] = w.exp()\ndel d[i]", "steady"},
      {"m = torch.nn.Module(); m.a = m.b = m.c = m.d = m.e = m.f = m.g = w",
       "m.g = m.f.exp(); m.f = m.e.exp(); m.e = m.d.exp(); m.d = m.c.exp(); m.c = m.b.exp(); m.b = m.a.exp()",
       "steady"},
      {"log = []", "log.append((i, w.sum().item()))", "steady"},
      {"xs = []", "xs.append(w)", "steady"},
      {"", "if i % 100 == 0: print(w)", "steady"},
      {"xs = []; q = deque(maxlen=80)", "q.append(w.exp())\nxs.append(w.sum().detach())", "grows", 4},
  });
}

TEST(Horizon, SeesEveryKindOfGrowth) {
  expect_cases({
      {"", "w.register_hook(lambda g: g)", "grows"},
      {"x = torch.zeros(0)", "x = torch.cat([x, torch.rand(3)])", "grows", 12},
      {"", "xs = [w + 1]\nxs.append(xs)", "grows", 16},
      {"", "y = w + 1\ny.register_hook(lambda g, me=y: g)", "grows", 16},
      {"", "with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t): w.exp()", "grows", 16},
  });
  const Report report = check_text(loop_with("xs = []", "xs.append(torch.rand(i))"));
  EXPECT_EQ(report.prediction.course.value().growth, model::Course::Growth::Faster);
}

TEST(Check, RaisesWherePyTorchDoesForViews) {
  expect_cases({
      {"", "b = torch.zeros(2, 2)\nv = b[0]\nb += w\nv.relu_()", "error"},
      {"", "b = torch.zeros(2, 2)\nv = b[0]\nb += w\nv * 2\nv.relu_()", "steady"},
      {"", "b = torch.ones(1)\nb[::2].div_(b)", "error"},
  });
}

TEST(Check, HoldsWhatPyTorchDoesInOddCorners) {
  const std::string twice =
      "(g,) = torch.autograd.grad(w.relu().sum(), w, create_graph=True)\ng.sum().backward()\n";
  expect_cases({
      {"", "t = w.sum()\nt.register_hook(lambda g: g)\nu = t + t\nt += 1\nt.register_hook(lambda g, u=u: g)",
       "steady"},
      {"", twice + "g.sum().backward()", "error"},
      {"", "with torch.autograd.graph.saved_tensors_hooks(lambda t: t, w): pass", "error"},
  });
}

/// Generated loops seldom do these, so a campaign may miss the engine's mistake.
TEST(Check, TheEngineLetsGoInRareCases) {
  const std::string function =
      "class F(torch.autograd.Function):\n"
      "  @staticmethod\n"
      "  def forward(ctx, x):\n"
      "    ctx.mark_dirty(x)\n"
      "    ctx.save_for_backward(x)\n"
      "    return x\n"
      "  @staticmethod\n"
      "  def backward(ctx, g):\n"
      "    return g * ctx.saved_tensors[0] * ctx.saved_tensors[0]\n"
      "xs = []";
  expect_cases({
      {function, "x = w + 1\nx.grad = torch.ones(2, 2)\nxs.append(F.apply(x))", "grows", 16},
      {function, "checkpoint(lambda x: F.apply(x + 1), w, use_reentrant=False).sum().backward()", "error"},
  });
  const std::string unused_input =
      "b = w.exp()\nxs.append(checkpoint(lambda x, _: x.sin(), w, b, use_reentrant=False))\nb.detach_()";
  const Report report = check_text(loop_with("xs = []", unused_input), {}, {.rules = Rules::PyTorch});
  EXPECT_EQ(report.verdict, Verdict::Grows) << report.message;
  EXPECT_EQ(report.nodes_per_iteration, 1);
}

TEST(Check, AConditionIsDroppedBeforeItsBranchRuns) {
  EXPECT_EQ(check_text(loop_with("", "if [torch.rand(100)]: torch.rand(100)")).trace.last.peak_bytes, 416);
}

TEST(Check, OnlyByPyTorchsRulesIsKeptWhatNoGradientReads) {
  const auto bytes = [](const std::string& body, Rules rules) {
    return check_text(loop_with("xs = []", body), {}, {.rules = rules}).bytes_per_iteration;
  };
  for (const auto& [body, ours, theirs] : std::vector<std::tuple<std::string, int, int>>{
           {"with torch.no_grad(): v = w[0]\nxs.append(v.exp().sum())", 4, 12},
           {"xs.append(torch.nn.functional.mse_loss(w, w).detach())", 4, 16},
           {"xs.append(torch.nn.functional.avg_pool2d((w + 1)[None], 2))", 4, 20}}) {
    EXPECT_EQ(bytes(body, Rules::Engine), ours) << body;
    EXPECT_EQ(bytes(body, Rules::PyTorch), theirs) << body;
  }
}

TEST(Check, ByPyTorchsRulesANodeOwnsMore) {
  for (const char* body : {"b = w + 1\nb += b.sin()", "b = w + 1\nout = b.sin().sum()\nb += prev\nprev = out",
                           "a, b = w.chunk(2)\nb.register_hook(lambda g, seen=a.sum(): g)"}) {
    const std::string text = loop_with("prev = 0", body);
    EXPECT_EQ(check_text(text).verdict, Verdict::Steady) << body;
    EXPECT_EQ(check_text(text, {}, {.rules = Rules::PyTorch}).verdict, Verdict::Grows) << body;
  }
}

TEST(Check, TheModelAndTheEngineAgreeByPyTorchsRulesToo) {
  const auto target = engine_target({});
  for (int seed = 0; seed < 500; ++seed) {
    const loop::Program program = generate::generate(seed).program;
    const Report report =
        check(program, *target, {.budget = loop::Budget::for_campaigns(), .rules = Rules::PyTorch});
    ASSERT_FALSE(is_bug(report.verdict)) << report.message << "\n" << loop::print(program.loop);
  }
}

TEST(Check, BlamesTheVariableThatCarries) {
  const Report chain = check_text(
      loop_with("state = torch.zeros(2, 2)", "out = (state @ w).tanh()\nstate = out\nloss = out.sum()"));
  EXPECT_EQ(chain.holder, "state");
  EXPECT_EQ(chain.line, 8);
  EXPECT_EQ(chain.chain,
            (std::vector<std::string>{"state", "Tanh (more each iteration)", "MatMul (more each iteration)",
                                      "saved input float32[2, 2]"}));

  const Report rebuilt = check_text(
      loop_with("all = torch.zeros(0)", "big = torch.rand(9999)\nall = torch.cat([all, big[:1]])"));
  EXPECT_EQ(rebuilt.holder, "all");
  EXPECT_EQ(rebuilt.line, 8);
}

TEST(Check, RaisesWherePyTorchDoes) {
  const std::vector<std::pair<std::string, std::string>> table{
      {"w @ torch.rand(3, 4)", "[2, 2] and [3, 4]"},
      {"w + torch.rand(3)", "[2, 2] and [3]"},
      {"torch.rand(2).add_(w)", "[2, 2] does not fit in place into shape [2]"},
      {"w -= w.grad", "tensor and None"},
      {"w += 1", "leaf"},
      {"w[0].zero_()", "view of a leaf"},
      {"w.exp().backward()", "explicit gradient"},
      {"w.detach().sum().backward()", "does not require grad"},
      {"y = w.exp(); y += 1; y.sum().backward()", "in-place"},
      {"y = w.exp(); y.detach().zero_(); y.sum().backward()", "in-place"},
      {"(w + 1).chunk(2)[0].relu_()", "several views"},
      {"w.t().view(4)", "use reshape"},
      {"torch.rand(2).expand(2, 2).add_(1)", "share one address"},
      {"torch.arange(3).div_(2)", "cannot be written in place"},
  };
  for (const auto& [body, message] : table) {
    const Report report = check_text(loop_with("", body));
    EXPECT_EQ(report.verdict, Verdict::Error) << body;
    EXPECT_EQ(report.line, 7) << body;
    EXPECT_NE(report.message.find(message), std::string::npos) << report.message;
  }
  expect_cases({{"y = (w + w).sum()", "y.backward()", "steady"},
                {"", "y = w.exp(); y.data.zero_(); y.sum().backward()", "steady"}});
}

TEST(Check, ANodeWhosePackHookThrewRefusesBackward) {
  const Report report = check_text(
      loop_with("def refuse(t): raise RuntimeError",
                "y = w + 1\ntry:\n with torch.autograd.graph.saved_tensors_hooks(refuse, refuse): y.exp_()\n"
                "except RuntimeError: y.sum().backward(create_graph=True)"));
  EXPECT_EQ(report.verdict, Verdict::Error);
  EXPECT_EQ(report.line, 10);
}

TEST(Check, LimitsGiveUndecided) {
  expect_cases({
      {"xs = []", "if i > 10 ** 12: xs.append(w + 1)", "undecided"},
      {"", "for j in range(10 ** 15): pass", "undecided"},
      {"", "xs = [0] * 10 ** 15", "undecided"},
      {"", "torch.rand(10 ** 9, 10 ** 9, 10 ** 9)", "undecided"},
      {"def f(): return f()", "f()", "undecided"},
      {"w.register_hook(lambda g: w.backward(g))", "w.sum().backward()", "undecided"},
  });
  EXPECT_EQ(check_text(loop_with("", "torch.rand(10 ** 12)"), {.device = "cpu"}).verdict, Verdict::Undecided);
}

TEST(Check, TheBudgetHoldsInsideHooks) {
  const std::string hook = "def again(g):\n (w.grad * w * w).sum().backward(create_graph=True)\n";
  const Report report = check_text(
      loop_with(hook + "w.grad = w * w\nw.register_hook(again)", "w.sum().backward(create_graph=True)"), {},
      {.budget = {.nodes = 20, .call_depth = 8}});
  EXPECT_NE(report.message.find("live nodes"), std::string::npos) << report.message;
}

TEST(Check, ReportsOnAChainTooLongForRecursion) {
  const Report report = check_text(loop_with("h = w + 1", "for j in range(10000): h = h + w"));
  EXPECT_EQ(report.nodes_per_iteration, 10'000);
  EXPECT_EQ(report.chain, (std::vector<std::string>{"h", "Add (more each iteration)"}));
}

TEST(Check, ReportsOnAMillionNodes) {
  if (std::getenv("LEAKLOOP_FULL_SIZE") == nullptr) GTEST_SKIP() << "ci/nightly.sh runs this";
  const Report report = check_text(loop_with(
      "xs = []", "h = w\nfor j in range(1000000): h = h + w\nh.sum().backward()\nxs.append(w.exp())"));
  EXPECT_EQ(report.verdict, Verdict::Grows);
  EXPECT_GT(report.trace.last.live.nodes, 1'000'000);
  EXPECT_EQ(report.holder, "xs");
}

TEST(Check, SaysWhenMemoryRunsOut) {
  const auto exhaustion = [](const std::string& body, std::int64_t memory) {
    const loop::Program program = program_of(loop_with("xs = []", body));
    const auto target = engine_target({});
    return find_exhaustion(program, check(program, *target), *target, memory);
  };
  // 2 MiB go to `w`, and each iteration takes a segment of 16 MiB.
  EXPECT_EQ(exhaustion("xs.append(torch.rand(4, 1024, 1024))", 100 << 20).iteration, 6);
  EXPECT_EQ(exhaustion("x = torch.rand(4, 1024, 1024)", 100 << 20).iteration, std::nullopt);
  EXPECT_EQ(exhaustion("x = torch.rand(4, 1024, 1024)", 20 << 20).iteration, 1);
  // In a loop that uses cuda, only what is there counts.
  const std::string made = "torch.rand(4, 1024, 1024, device='cuda')";
  EXPECT_EQ(exhaustion("xs.append(" + made + ")", 100 << 20).iteration, 6);
  EXPECT_EQ(exhaustion("xs.append(torch.rand(4, 1024, 1024).to('cuda') * 2)", 100 << 20).iteration, 5);
  for (const std::string& kept : {made + ".detach().cpu()", made + ".to('cpu') * 2"}) {
    const Exhaustion on_host = exhaustion("xs.append(" + kept + ")", 100 << 20);
    EXPECT_TRUE(on_host.known && !on_host.iteration) << kept;
  }
  // Four parameters of 16 MiB have gradients and two moments, and Adam's step needs as much again as they
  // take.
  const std::string adam =
      "if i == 0:\n xs = [torch.rand(4, 1024, 1024, requires_grad=True) for j in range(4)]\n"
      " adam = torch.optim.Adam(xs)\n for x in xs: x.grad = torch.rand_like(x)\nadam.step()";
  EXPECT_EQ(exhaustion(adam, 321 << 20).iteration, 0);
  EXPECT_EQ(exhaustion(adam, 322 << 20).iteration, std::nullopt);
  const Exhaustion far = exhaustion("xs.append(torch.rand(1))", 1 << 30);
  EXPECT_TRUE(far.extrapolated);
  EXPECT_NEAR(static_cast<double>(far.iteration.value()), (1 << 30) / 512.0, 4096);
}

}  // namespace
}  // namespace leakloop::tests
