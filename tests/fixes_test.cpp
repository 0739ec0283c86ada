#include "properties/fixes/fixes.h"

#include "properties/check/pytorch_rules.h"
#include "properties/corpus/files.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

Fix fix_for(const std::string& text) {
  const loop::Program program = loop::compile_text(text);
  const auto target = engine_target({});
  return find_fix(program, check_for_pytorch(program, *target, {}), *target, {.rules = Rules::PyTorch})
      .value_or(Fix{"none"});
}

TEST(Fixes, PatternsGetTheUsualOne) {
  const std::vector<std::pair<std::string, std::string>> fixes{
      {"basic_sum_losses.py", "total += loss.detach()"},
      {"basic_keep_outputs.py", "outputs.append(out.mean().item())"},
      {"basic_state_retained.py", "h = h.detach() at the end of each iteration, and drop retain_graph"},
      {"basic_state_twice.py", "h = h.detach() at the end of each iteration"},
      {"gru_retained_stepped.py",
       "hidden = hidden.detach() at the end of each iteration, and drop retain_graph"},
      {"conv_create_graph.py", "optimizer.zero_grad()"},
      {"function_output_on_ctx.py", "ctx.save_for_backward(y)"},
      {"hook_every_step.py", "handle.remove()"},
      {"view_pins_base.py", "rows.append(out[0].detach().clone()), and del rows[:-10]"},
      {"residual_in_place.py", "h = h + block(h)"},
      {"states_in_a_slice.py", "hs[t] = torch.tanh(model(hs[t - 1].clone()))"},
      {"module_state.py", "model.centre = model.centre.detach()"},
      {"average_in_a_deque.py", "run = run.detach()"},
      {"kept_features.py", "del feats[:-10]"},
      {"manual_sgd.py", "with torch.no_grad(): w -= 0.01 * g"},
      {"recording_hook.py", "del grads[:-10]"}};
  for (const auto& [name, change] : fixes) {
    const std::filesystem::path pattern = source_dir() / "corpus/patterns" / name;
    const Fix fix =
        fix_for(read_source(exists(pattern) ? pattern : source_dir() / "tests/data/loops" / name));
    EXPECT_EQ(fix.change.substr(0, change.size()), change);
    EXPECT_EQ(fix.verdict, Verdict::Steady) << name;
  }
}

TEST(Fixes, MicroBatchesStayInBackwardAtAnySize) {
  for (const auto& [size, gradients] :
       {std::pair("2", Fix::Gradients::SameValues), {"5000000", Fix::Gradients::SameGraph}}) {
    for (const std::string retain : {"", "retain_graph=True"}) {
      const Fix fix =
          fix_for(loop_with("total = 0\nsgd = torch.optim.SGD([w], lr=0.1)",
                            fmt::format("total = total + (torch.rand({}, 2) @ w).sum()\nif i % 4 == 3:\n"
                                        " total.backward({})\n sgd.step()\n sgd.zero_grad()",
                                        size, retain)));
      EXPECT_TRUE(fix.change.starts_with("total = 0 after each backward pass")) << fix.change;
      EXPECT_EQ(fix.gradients, gradients);
    }
  }
}

TEST(Fixes, CarriedStateIsFoundInContainersAndInPlaceOpsAreUndone) {
  const std::vector<std::tuple<std::string, std::string, std::string>> table{
      {"s = (w.detach(), w.detach())", "s = ((s[0] @ w).tanh(), s[1] * w)\n(s[0] + s[1]).sum().backward()",
       "s = tuple(each.detach() for each in s)"},
      {"a = b = w.detach()", "a = a @ w\nb = b @ w\n(a + b).sum().backward()",
       "a = a.detach(); b = b.detach()"},
      {"", "h = w + 1\nh.add_(h.sin())", "h = h.add(h.sin())"},
      {"q = deque()", "q.append(torch.rand(2))", "q = deque(maxlen=10)"},
      {"", "w.exp().backward()", "none"},
  };
  for (const auto& [set_up, body, change] : table)
    EXPECT_EQ(fix_for(loop_with(set_up, body)).change.substr(0, change.size()), change);
}

}  // namespace
}  // namespace leakloop::tests
