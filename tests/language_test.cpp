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
      {"import numpy\nfor i in range(2): pass", 1, "'numpy' is not in the loop language"},
      {"for i in range(2): pass\nfor j in range(2): pass", 2, "second top-level loop"},
      {"for i in range(2):\n\tx = 1\n        y = 2", 3, "tabs and spaces"},
      {repeated("# padding\n", 500'000), 1, "too large"},
      {body("x = = 1"), 7, "syntax error"},
      {body("x = (1,\n2"), 7, "never closed"},
      {body("x = 'text"), 7, "never closed"},
      {body("x = w\xc2\xa0+ 1"), 7, "unexpected byte"},
      {body("x = 99999999999999999999"), 7, "64 bits"},
      {body("while True: pass"), 7, "'while' is not in the loop language"},
      {body("x = [w for j in range(2)]"), 7, "comprehension"},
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
  for (const char* text :
       {"a - (b - c)", "a - b - c", "(-a) ** -b", "-a ** 2", "(a ** b) ** c", "not a == b", "(not a) == b",
        "(a < b) < c", "(a + b).t()", "(1).x", "(a,)", "x[1:, ::2, ...]", "x[a,]", "x[()]", "(lambda: a)()",
        "f(*a, k=lambda x, y=1: x)", "(a if b else c) if d else e", "a is not None and (b or c)"}) {
    EXPECT_EQ(loop::print(loop::parse_expression(text)), text);
  }
}

TEST(Language, PrintingAndParsingAreInverses) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const loop::Loop loop = generate::generate(seed).program.loop;
    ASSERT_EQ(loop::parse(loop::print(loop)), loop) << "seed " << seed << "\n" << loop::print(loop);
  }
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
