// The libFuzzer target whose inputs are any bytes. Each must be refused, or print back to the same tree and
// get a verdict that is no bug.

#include <cstdio>

#include "properties/check/check.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/targets/engine_target.h"

namespace leakloop {
namespace {

void require(bool holds, std::string_view complaint) {
  if (holds) return;
  fmt::print(stderr, "leakloop: {}\n", complaint);
  std::abort();
}

void require_round_trip(const loop::Loop& loop) {
  try {
    require(loop::parse(loop::print(loop)) == loop, "printing and parsing gave another loop");
  } catch (const loop::Refusal& refusal) {
    // The printer's parentheses may be the level that passes the limit.
    require(std::string_view(refusal.what()).starts_with("nested too deeply"), refusal.what());
  }
}

void test_one(std::string_view text) {
  static const std::unique_ptr<Target> target = engine_target({});
  try {
    loop::Loop loop = loop::parse(text);
    require_round_trip(loop);
    const Report report =
        check(loop::compile(std::move(loop)), *target, {.budget = loop::Budget::for_campaigns()});
    require(!is_bug(report.verdict), report.message);
  } catch (const loop::Refusal& refusal) {
    require(refusal.position.line > 0 && refusal.position.column > 0, "a refusal has no position");
  }
}

}  // namespace
}  // namespace leakloop

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  leakloop::test_one({reinterpret_cast<const char*>(data), size});
  return 0;
}
