#include "fuzz/campaign/repro.h"

#include "properties/corpus/entry.h"
#include "properties/loop/parser.h"
#include "properties/loop/printer.h"
#include "properties/loop/walk.h"
#include "properties/shrink/shrink.h"
#include "properties/targets/fake_gpu.h"
#include "steps/script.h"

namespace leakloop::fuzz {

namespace {

Header header_for(Verdict correct, const Hunt& hunt, const Target& target) {
  const std::string version = target.release() != nullptr ? target.release()->version : "";
  Header header{correct, hunt.pinned, hunt.target.engine.defects, version.substr(0, version.find('+'))};
  if (is_gpu_fake()) header.device = describe_device("cuda");
  return header;
}

/// A crash that comes and goes is a fault all the same.
Finding finding_for(const loop::Loop& loop, const Report& report) {
  return {.verdict = report.signature.empty() ? Verdict::Fault : report.verdict,
          .kind = report.leak_kind(),
          .waste = report.waste,
          .statements = loop::count_statements(loop)};
}

}  // namespace

Finding unshrunk_finding(const std::string& text, const Report& report, const Hunt& hunt,
                         const Target& target) {
  const loop::Loop loop = loop::parse(text);
  Finding finding = finding_for(loop, report);
  finding.signature = hunt.pinned;
  finding.set_repro(header_for(report.expected, hunt, target), loop::print(loop));
  return finding;
}

std::vector<Finding> shrunk_findings(const std::string& text, Hunt hunt, Target& target,
                                     const ShrinkOptions& options, steps::Runner* runner) {
  const Mutes mutes = std::exchange(hunt.mutes, {});
  hunt.role = Hunt::Role::Bare;
  CheckOptions checking = options_for(hunt.pinned, {.budget = hunt.budget()});
  checking.budget.seconds = loop::Budget::for_campaigns().seconds;
  checking.on_check = options.on_check;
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
  Report report = check(loop::compile(loop::Loop(loop)), target, checking);
  const std::string script = loop::print(loop);
  if (runner != nullptr && report.verdict == Verdict::Leak) steps::add_evidence(*runner, script, report);
  const Sighting sighting =
      report.evidence ? sighting_of(report) : Sighting{{{hunt.pinned, evidence_of(report)}}};
  std::vector<Finding> findings = findings_of(sighting, finding_for(loop, report), mutes);
  for (Finding& finding : findings) finding.set_repro(header_for(report.expected, hunt, target), script);
  return findings;
}

}  // namespace leakloop::fuzz
