#include "fuzz/repro.h"

#include "fuzz/minimiser.h"
#include "properties/corpus/entry.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/shrink/shrink.h"

namespace leakloop::fuzz {

Repro unshrunk_repro(const std::string& text, const Hunt& hunt) {
  const generate::Specimen specimen = generate::foresee(loop::parse(text));
  const loop::Loop& loop = specimen.program.loop;
  return {Verdict::Fault, loop::count_statements(loop),
          format_entry({expectation(specimen.prediction), hunt.pinned, hunt.engine.defects}, loop)};
}

Repro make_repro(const std::string& text, Hunt hunt, const ShrinkOptions& options) {
  hunt.supervised = false;
  const CheckOptions checking = options_for(hunt.pinned, {.budget = hunt.budget()});
  const auto examine = [&](loop::Loop loop, const EngineOptions& engine) {
    return check(loop::compile(std::move(loop)), *engine_target(engine), checking);
  };

  loop::Loop loop = loop::parse(text);
  if (options.minimiser_runs > 0) {
    // The minimiser would follow a crash of the sanitizers too, and does not mind a loop that starts to
    // raise.
    const loop::Loop smaller = loop::parse(minimise(loop::print(loop), hunt, options.minimiser_runs));
    if (examine(smaller, hunt.engine).signature == hunt.pinned) loop = smaller;
  }
  if (options.passes) loop = shrink(std::move(loop), hunt.pinned, *engine_target(hunt.engine), checking);

  // Of several planted defects, record those that this loop needs.
  std::vector<std::string>& defects = hunt.engine.defects;
  for (std::size_t i = defects.size(); i-- > 0;) {
    EngineOptions fewer = hunt.engine;
    fewer.defects.erase(fewer.defects.begin() + static_cast<std::ptrdiff_t>(i));
    if (examine(loop, fewer).signature == hunt.pinned) defects = fewer.defects;
  }
  const Report report = examine(loop, hunt.engine);
  return {report.verdict, loop::count_statements(loop),
          format_entry({report.expected, hunt.pinned, defects}, loop)};
}

}  // namespace leakloop::fuzz
