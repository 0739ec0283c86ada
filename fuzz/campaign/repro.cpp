#include "fuzz/campaign/repro.h"

#include "properties/corpus/entry.h"
#include "properties/generate/generator.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/shrink/shrink.h"

namespace leakloop::fuzz {

namespace {

Header header_for(Verdict correct, const Hunt& hunt, const Target& target) {
  const std::string version = target.release() != nullptr ? target.release()->version : "";
  return {correct, hunt.pinned, hunt.target.engine.defects, version.substr(0, version.find('+'))};
}

}  // namespace

Repro unshrunk_repro(const std::string& text, const Hunt& hunt, const Target& target) {
  const generate::Specimen specimen = generate::predict(loop::parse(text));
  const loop::Loop& loop = specimen.program.loop;
  return {Verdict::Fault, loop::count_statements(loop),
          format_entry(header_for(expectation(specimen.prediction), hunt, target), loop)};
}

Repro make_repro(const std::string& text, Hunt hunt, Target& target, const ShrinkOptions& options) {
  hunt.role = Hunt::Role::Bare;
  CheckOptions checking = options_for(hunt.pinned, {.budget = hunt.budget()});
  checking.budget.seconds = loop::Budget::for_campaigns().seconds;
  const auto shows_it = [&](loop::Loop loop, Target& on) {
    return check(loop::compile(std::move(loop)), on, checking).shows(hunt.pinned);
  };
  // Each stage works on looser terms than `check`: the minimiser would follow a crash of the sanitizers too,
  // and the passes share one PyTorch process. So its result must pass `check` to be kept.
  loop::Loop loop = loop::parse(text);
  const auto consider = [&](loop::Loop smaller) {
    if (shows_it(smaller, target)) loop = std::move(smaller);
  };
  // Most findings need no arithmetic, and shrink sooner without it.
  Hunt quick = hunt;
  quick.target.engine.device = "meta";
  std::unique_ptr<Target> meta = target.profile().has_engine_devices ? quick.open() : nullptr;
  if (meta && !shows_it(loop, *meta)) meta.reset();
  if (options.minimiser.rounds > 0)
    consider(loop::parse(minimise(loop::print(loop), meta ? quick : hunt, options.minimiser)));
  if (options.passes) consider(shrink(loop, hunt.pinned, meta ? *meta : target, checking));

  // Of several planted defects, record those that this loop needs.
  std::vector<std::string>& defects = hunt.target.engine.defects;
  for (std::size_t i = defects.size(); i-- > 0;) {
    EngineOptions fewer = hunt.target.engine;
    fewer.defects.erase(fewer.defects.begin() + static_cast<std::ptrdiff_t>(i));
    if (shows_it(loop, *engine_target(fewer))) defects = fewer.defects;
  }
  const Report report = check(loop::compile(loop::Loop(loop)), target, checking);
  // A crash that comes and goes is a fault all the same.
  return {report.signature.empty() ? Verdict::Fault : report.verdict, loop::count_statements(loop),
          format_entry(header_for(report.expected, hunt, target), loop)};
}

}  // namespace leakloop::fuzz
