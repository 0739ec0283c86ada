#include "properties/generate/generator.h"
#include "properties/loop/printer.h"
#include "tests/support.h"

namespace leakloop::tests {
namespace {

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST(Language, RefusesBadInputWithItsLineAndCause) {
  std::string blocks;
  for (int depth = 0; depth < 500; ++depth) blocks += repeated(" ", depth) + "if i > 0:\n";
  const auto body = [](const std::string& text) { return loop_with("", text); };
  const std::vector<std::tuple<std::string, int, std::string>> table{
      {"", 1, "empty"},
      {"# nothing\n\n", 1, "empty"},
      {std::string("\177ELF\0\1", 6), 1, "binary"},
      {"\xff\xfei", 1, "UTF-16"},
      {"import torch\nx = torch.rand(2)\n", 2, "no loop"},
      {"import numpy as np\nfor i in range(2): np.zeros(2)", 2, "'numpy' is not in the loop language"},
      {"def main():\n for i in range(2):\n  if i: return\nmain()", 3, "would leave the loop"},
      {"for i in range(2):\n break", 2, "only an `if` may `break` it"},
      {body("def f(): continue"), 7, "outside a loop"},
      {body("with torch.inference_mode(), torch.enable_grad(): pass"), 7, "enable_grad under inference_mode"},
      {body("torch.nn.functional.cross_entropy(w, w, label_smoothing=0.1)"), 7, "'label_smoothing' is not"},
      {"def main(n):\n for i in range(2): pass\nmain()", 3, "do not plainly match"},
      {"def main(): main()\nmain()", 2, "no loop"},
      {"class Meter:\n def add(self): pass\nfor i in range(2): pass", 1, "derives from nn.Module"},
      {"import torch\nclass A(torch.nn.Module):\n def __len__(self): pass\nfor i in range(2): pass", 3,
       "'__len__'"},
      {"import functools\n@functools.cache\ndef f(): pass\nfor i in range(2): pass", 2,
       "decorator 'functools.cache'"},
      {"i = 0\nwhile i < 3: i += 1", 2, "only as `while True`"},
      {body("x = {w: 1}"), 7, "keys are integers"},
      {body("x = {f'{w}': 1}"), 7, "keys are integers"},
      {body("x = {1, 2}"), 7, "a set"},
      {body("x = [].sort()"), 7, "'.sort' on a list"},
      {body("print(w.normal_())"), 7, "'.normal_' is not"},
      {"for i in range(2): pass\nfor j in range(2): pass", 2, "second top-level loop"},
      {"for i in range(2):\n\tx = 1\n        y = 2", 3, "tabs and spaces"},
      {repeated("# padding\n", 500'000), 1, "too large"},
      {body("x = = 1"), 7, "syntax error"},
      {body("x = (1,\n2"), 7, "never closed"},
      {body("x = 'text"), 7, "never closed"},
      {body("x = w\xc2\xa0+ 1"), 7, "unexpected byte"},
      {body("x = 99999999999999999999"), 7, "64 bits"},
      {body("while True: pass"), 7, "only as the main loop"},
      {body("x = (w for j in range(2))"), 7, "generator expression"},
      {body("return 1"), 7, "outside a function"},
      {body("x = y + 1"), 7, "name 'y' is not defined"},
      {body("x = w\ndel x\nx.sum()"), 9, "name 'x' is not defined here"},
      {body("if i < 0: torch.linalg.svd(w)"), 7, "'torch.linalg' is not"},
      {body("if i < 0: w.svd()"), 7, "'.svd' is not"},
      {body("torch.rand(2, pin_memory=True)"), 7, "'pin_memory'"},
      {body("if w.sum().item() > 1: pass"), 7, "tensor's value"},
      {body("if w.sum() > 1: pass"), 7, "tensor's value"},
      {body("torch.rand(int(w.sum()))"), 7, "tensor's value"},
      {body("torch.rand(1, 1, 1, 1, 1, 1, 1)"), 7, "at most 6 dimensions"},
      {body("checkpoint(torch.exp, w)"), 7, "use_reentrant=False"},
      {body("x = " + repeated("(", 100'000) + "w" + repeated(")", 100'000)), 7, "nested too deeply"},
      {body("x = " + repeated("-", 100'000) + "w"), 7, "nested too deeply"},
      {body("x = w" + repeated(" + w", 100'000)), 7, "nested too deeply"},
      {body("x = w" + repeated(".exp()", 100'000)), 7, "nested too deeply"},
      {body(blocks), 105, "nested too deeply"},
  };
  for (const auto& [text, line, cause] : table) {
    try {
      check_text(text);
      ADD_FAILURE() << "accepted: " << text.substr(0, 300);
    } catch (const loop::Refusal& refusal) {
      EXPECT_EQ(refusal.position.line, line) << refusal.what();
      EXPECT_NE(std::string(refusal.what()).find(cause), std::string::npos)
          << refusal.what() << " lacks " << cause;
    }
  }
}

TEST(Language, TheWayAFileIsSavedChangesNothing) {
  const loop::Loop plain =
      loop::parse("import torch\nfor i in range(3):\n    x = torch.rand(2, 3)\n    del x\n");
  for (const char* variant : {
           "import torch\r\nfor i in range(3):\r\n    x = torch.rand(2, 3)\r\n    del x\r\n",
           "import torch\rfor i in range(3):\r    x = torch.rand(2, 3)\r    del x",
           "\xef\xbb\xbfimport torch\nfor i in range(3):\n\tx = torch.rand(2, 3)\n\tdel x",
           "'''A\n\"docstring\" \\''' '''\nimport torch # é\n\n\nfor i in range(3):\n  \n # c\n  x = "
           "torch.rand(2, 3)\n\n  del x\n",
           "import torch\nfor i in range(3):\n    x = torch.rand(\n  2,  # rows\n\n        3,\n    )\n    "
           "del \\\n x\n",
           "import torch;\nfor i in range( 3 ): x: torch.Tensor = (torch . rand(2,3)); del x\nprint(i)",
       }) {
    EXPECT_EQ(loop::parse(variant), plain) << variant;
  }
}

TEST(Language, PrintsOnlyTheParenthesesThatMatter) {
  for (const char* text : {"a - (b - c)",
                           "a - b - c",
                           "(-a) ** -b",
                           "-a ** 2",
                           "(a ** b) ** c",
                           "not a == b",
                           "(not a) == b",
                           "(a < b) < c",
                           "(a + b).t()",
                           "(1).x",
                           "(a,)",
                           "x[1:, ::2, ...]",
                           "x[a,]",
                           "x[()]",
                           "(lambda: a)()",
                           "f(*a, k=lambda x, y=1: x)",
                           "(a if b else c) if d else e",
                           "a is not None and (b or c)",
                           "a not in {1: b}",
                           "[a for a, b in c if b for d in (a if b else c)]",
                           "{a: b for a in c}",
                           "f(a for a in b)",
                           "f'{a + 1:>{b}} {{c}} {d(\"}\")!r}'"}) {
    EXPECT_EQ(loop::print(loop::parse_expression(text)), text);
  }
}

TEST(Language, PrintingAndParsingAreInverses) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const loop::Loop loop = generate::generate(seed).program.loop;
    ASSERT_EQ(loop::parse(loop::print(loop)), loop) << "seed " << seed << "\n" << loop::print(loop);
  }
}

TEST(Language, FindsTheLoopWhereverPeoplePutIt) {
  const std::string head =
      "import os, torch, numpy as np\nfrom tqdm import tqdm, trange\nw = torch.rand(4, requires_grad=True)\n";
  const std::vector<std::tuple<std::string, std::string, int>> table{
      {"xs = []\nwhile True: xs.append(w.exp())", "xs", 1},
      {"xs = []\nfor i in tqdm(range(9), desc=os.getcwd()): xs.append(w.exp())", "xs", 1},
      {"xs = []\nbar = trange(9)\nfor i in bar:\n xs.append(w.exp())\n bar.set_postfix(n=np.mean(xs))", "xs",
       1},
      {"if __name__ == '__main__':\n xs = []\n for i in range(9): xs.append(w.exp())\n print(xs)", "xs", 1},
      {"def train(w, xs, n=2):\n for i in range(n): xs.append(w.exp())\n return xs\n"
       "def main():\n ys = train(w, xs=[])\nif __name__ == \"__main__\":\n main()",
       "xs", 1},
      {"xs = 0\ndef f(): return xs + w\ndef main():\n xs = []\n for i in range(9): xs.append(f())\nmain()",
       "xs_", 1},
      {"with torch.no_grad():\n xs = []\n for i in range(9): xs.append(w.exp())", "xs", 0},
      {"@torch.inference_mode()\ndef main():\n xs = []\n while 1: xs.append(w.exp())\nmain()", "xs", 0},
      {"xs = []\nwhile True:\n if len(xs) > 2: break\n xs.append(w.exp())", "xs", 1},
      {"xs = []\nwhile True:\n if w.norm().item() > 0.1: xs.append(w.exp())\n else: break", "xs", 1},
      {"xs = []\ndef f(): xs.append(w.exp())\nwhile True:\n if f():\n  xs.clear()\n  break", "xs", 1},
      {"@torch.no_grad\ndef main():\n xs = []\n while 1: xs.append(w.exp())\nmain()", "xs", 0},
  };
  for (const auto& [text, holder, nodes] : table) {
    const Report report = check_text(head + text);
    EXPECT_EQ(std::tuple(report.holder, report.bytes_per_iteration, report.nodes_per_iteration),
              std::tuple(holder, 16, nodes))
        << text;
  }
}

TEST(Language, ModulesRaiseWherePyTorchDoes) {
  const std::string module = "class A(torch.nn.Module):\n def __init__(self):\n  ";
  const std::vector<std::tuple<std::string, std::string, std::string>> table{
      {"class F(torch.autograd.Function):\n def forward(self, x): return x", "F()(w)", "RuntimeError"},
      {module + "self.a = torch.nn.Tanh()", "A()", "AttributeError"},
      {module + "super().__init__()", "A()(w)", "RuntimeError"},
      {module + "super().__init__()\n  self.p = torch.nn.Parameter(w)\nm = A()", "m.p = m.p * 2",
       "TypeError"},
      {"d = {}", "d[i]", "KeyError"},
      {"with torch.inference_mode(): x = w + 1", "x[0] * w", "RuntimeError"},
      {"with torch.inference_mode(): x = w + 1", "x[0].zero_()", "RuntimeError"},
      {"with torch.inference_mode(): x = w + 1", "x.detach().zero_(); x.data.float().zero_()", ""},
      {"with torch.inference_mode(): x = w + 1", "x.requires_grad_()", "RuntimeError"},
      {"with torch.inference_mode(): x = w + 1", "(x + w) * x.clone()", ""},
      {"", "torch.nn.functional.cross_entropy(w, torch.randint(2, (3,)))", "ValueError"},
      {"", "torch.nn.functional.cross_entropy(w[None], torch.randint(2, (1, 2)), reduction='none').detach_()",
       "RuntimeError"},
      {"x = w + 1", "with torch.inference_mode(): x.detach_()\nx.retain_grad()", ""},
      {"", "torch.nn.Dropout(1.5)", "ValueError"},
      {"", "w.permute(0, 0)", "RuntimeError"},
  };
  for (const auto& [set_up, body, type] : table)
    EXPECT_EQ(check_text(loop_with(set_up, body)).error.value_or(Raised()).type, type) << body;
}

TEST(Language, WhatPyTorchMayKeepUnseenIsUndecided) {
  const std::string hooks = "with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t): ";
  const std::string reshaped =
      "a = torch.rand((), requires_grad=True)\nb = a + 1\na.data = torch.rand(1)\n"
      "try: b.backward()\nexcept RuntimeError: pass";
  for (const std::string& body : {hooks + "print(w.exp())", hooks + "print(f'{w * w}')", reshaped})
    EXPECT_EQ(check_text(loop_with("", body)).verdict, Verdict::Undecided) << body;
  EXPECT_EQ(check_text(loop_with("", hooks + "print(w.sum().item())")).verdict, Verdict::Steady);
}

TEST(Language, AContainerThatDoublesIsNotSteady) {
  for (const char* body : {"xs = xs + xs", "xs.extend(xs)", "if i % 7 == 3: xs = xs * 2", "s = s + s"}) {
    const Report report = check_text(loop_with("xs = [w]; s = 'a'", body));
    EXPECT_EQ(report.verdict, Verdict::Undecided) << body;
    EXPECT_NE(report.message.find("a list doubles"), std::string::npos) << report.message;
  }
  for (const char* body : {"xs = (xs + xs)[:100]", "xs.append(1); sum(xs)"})
    EXPECT_EQ(check_text(loop_with("xs = [0]", body)).verdict, Verdict::Steady) << body;
}

/// Each condition is true in Python.
TEST(Language, MeansWhatPythonMeans) {
  const std::vector<std::pair<std::string, std::string>> table{
      {"", "-7 % 3 == 2 and -7 // 2 == -4 and 2 ** 3 ** 2 == 512 and 1 < 2 < 3"},
      {"k = 1\ndef f(a=k): return a + k\nk = 10", "f() == 11 and f(a=2) == 12"},
      {"def make(n): return lambda: n\nf = make(4)", "f() == 4"},
      {"n = 0\ndef bump():\n global n\n n += 1\nbump()", "n == 1"},
      {"a, *b, c = 1, 2, 3, 4", "a + c == 5 and len(b) == 2 and b[-1] == 3"},
      {"q = deque([1, 2, 3], maxlen=2)\nq.appendleft(0)", "q[0] == 0 and q[1] == 2"},
      {"a = [1, 2, 3, 4]\nb = a\nb += [5]\ndel a[:2]", "len(b) == 3 and b[::-1][0] == 5"},
      {"x = torch.rand(2, 3, 4)[0, ..., None, 1:]", "x.shape[0] == 3 and x.size(1) == 1 and x.numel() == 9"},
      {"a = [1]\nprint(a.pop(), f'{w.norm():.2f}', w.norm(), end='')", "not a"},
      {"a = [1, 2]\nprint(f'{a.pop():>{w.dim()}}', end=str(round(a.pop())))", "not a"},
      {"a = [1]\nprint(a.pop() if not a else 0)", "len(a) == 1"},
      {"x = 5\ny = [x * k for x in [x, 1] for k in range(x) if k != 2]",
       "x == 5 and len(y) == 5 and sum(y) == 40"},
      {"d = {k: k + 1 for k in range(3)}\ndel d[0]\nd['a' + str(1)] = 7\nd[1] += 1",
       "0 not in d and d[f'a{1}'] + d['a%d' % 1] == 14 and list(d)[0] == 1 and sum(d.values()) == 13"},
      {"d = dict(a=1)\nd.update(b=2)\nk, v = d.popitem()",
       "k == 'b' and d.get('b') is None and k in ('a', 'b')"},
      {"@torch.no_grad()\ndef f(): return w * 2", "not f().requires_grad and (w * 2).requires_grad"},
      {"class A(torch.nn.Module):\n def __init__(self, n=1):\n  super(A, self).__init__()\n"
       "  self.a = torch.nn.Linear(1, n)\n  self.p = torch.nn.Parameter(w)\n  self.plain = "
       "[torch.nn.Linear(1, 1)]\n"
       "  self.register_buffer('b', w)\n def forward(self, x): return x + 1\n"
       "class B(A):\n def forward(self, x): return 2 * super().forward(x)\nm = B(n=3).eval()",
       "m(1) == 4 and len(list(m.parameters())) == 3 and list(m.parameters())[1].shape[0] == 3 and not "
       "m.a.training"},
      {"s = torch.nn.Sequential({'a': torch.nn.Tanh()})\ns.add_module('b%d' % 2, torch.nn.Linear(2, 3))",
       "len(s) == 2 and s(w).shape[1] == s.b2.weight.shape[0] and len(s[1:]) == 1"},
      {"n = 0\nfor j in [0, 1, 2, 3, 4]:\n if j == 1: continue\n for k in [1, 2]:\n  with torch.no_grad(): "
       "break\n"
       " if j == 3: break\n n += j + k",
       "n == 4 and j == 3"},
      {"m = torch.nn.Tanh()\nh = m.register_forward_hook(lambda m, x, y: 7)\n"
       "m.register_forward_hook(lambda m, x, y: y + len(x))\na = m(w)\nh.remove()\n"
       "m.register_forward_pre_hook(lambda m, x: x[0][0])",
       "a == 8 and m(w).dim() == 1"},
      {"x = torch.rand(2, 3, 4).permute(2, 0, 1)", "x.size(0) == 4 and x.size(1) == 2"},
      {"with torch.no_grad(): x = w * 2", "not x.requires_grad and w.grad is None"},
  };
  for (const auto& [set_up, condition] : table) {
    EXPECT_EQ(check_text(loop_with(set_up, "if " + condition + ": raise RuntimeError('true')")).message,
              "true")
        << condition;
  }
}

}  // namespace
}  // namespace leakloop::tests
