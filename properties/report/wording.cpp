#include "properties/report/wording.h"

#include <cmath>

#include "properties/fixes/patch.h"

#include "properties/targets/fake_gpu.h"

namespace leakloop {
namespace {

constexpr std::size_t kMaxKeptShown = 4;
constexpr std::size_t kMaxChainShown = 16;

std::string count(double amount, std::string_view noun) {
  return fmt::format("{} {}{}", format_number(amount, amount < 1 ? 5 : 2), noun, amount == 1 ? "" : "s");
}

std::string growth_rate(double bytes, double nodes, double hooks) {
  std::vector<std::string> parts;
  if (bytes > 0) parts.push_back(format_bytes(bytes));
  if (nodes > 0) parts.push_back(count(nodes, "node"));
  if (hooks > 0) parts.push_back(count(hooks, "hook"));
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : " and ") + part;
  return text.empty() ? text : text + " an iteration";
}

std::string when(std::int64_t iteration) {
  return iteration < 0 ? "in the set-up" : "in iteration " + format_number(static_cast<double>(iteration), 0);
}

class Writer {
 public:
  explicit Writer(const CheckedFile& file) : file_(file), report_(file.report) {}

  Wording write() && {
    switch (report_.verdict) {
      case Verdict::Steady:
        if (report_.has_no_waste) {
          headline("no waste: backward needs all that the step keeps for it");
        } else {
          is_closed_step() ? clean_step() : steady();
        }
        break;
      case Verdict::Grows: grows(); break;
      case Verdict::Leak:
      case Verdict::Fault: bug(); break;
      case Verdict::Waste: waste(); break;
      case Verdict::Error: error(); break;
      case Verdict::Undecided: headline("undecided: " + report_.message); break;
    }
    if (report_.collectable && report_.verdict == Verdict::Grows)
      row("garbage", "Python's collector would free it, whenever that runs");
    if (file_.target->oracle == TargetProfile::Oracle::SteadyState && !is_bug(report_.verdict) &&
        report_.verdict != report_.expected)
      row("differs", fmt::format("on leakloop's engine, the verdict is {}", name_of(report_.expected)));
    for (const std::string& remark : report_.remarks) row("remark", remark);
    if (file_.fix) fix(*file_.fix);
    if (file_.exhaustion) exhaustion(*file_.exhaustion);
    return std::move(wording_);
  }

 private:
  void headline(std::string text) { wording_.headline = std::move(text); }
  void row(std::string label, std::string text) {
    wording_.rows.push_back({std::move(label), std::move(text)});
  }
  void quote(int line, std::string note) {
    wording_.line = line;
    wording_.note = std::move(note);
  }

  void chain(std::string label) {
    wording_.chain_row.label = std::move(label);
    for (std::size_t i = 0; i < report_.chain.size(); ++i) {
      const bool hidden = i >= kMaxChainShown / 2 && i + kMaxChainShown / 2 < report_.chain.size();
      if (hidden && i != kMaxChainShown / 2) continue;
      wording_.chain.push_back(hidden ? "..." : report_.chain[i]);
      wording_.chain_row.text += (i > 0 ? " -> " : "") + wording_.chain.back();
    }
  }

  std::string rate() const {
    return growth_rate(report_.bytes_per_iteration, report_.nodes_per_iteration, report_.hooks_per_iteration);
  }

  bool is_closed_step() const { return file_.target->oracle == TargetProfile::Oracle::ClosedStep; }

  void clean_step() {
    headline("steady");
    row("measured", fmt::format("the blocks, tensors and descriptors that survive {} calls of the step on {}",
                                report_.trace.iterations.size(), file_.device));
  }

  void steady() {
    const auto bytes = [](std::int64_t amount) { return format_bytes(static_cast<double>(amount)); };
    headline(report_.period == 1 ? "steady"
                                 : fmt::format("steady, repeating every {} iterations", report_.period));
    const loop::Usage& usage = report_.trace.last;
    const bool stands_out = usage.peak_bytes >= 2 * report_.live_bytes && usage.peak_bytes > 0;
    if (stands_out) quote(report_.trace.peak_line, "the peak falls here, and passes");
    row("live", bytes(report_.live_bytes) + " at the end of an iteration");
    if (!file_.target->has_engine_devices) row("peak", bytes(usage.peak_bytes));
    if (usage.peak_bytes == 0 || !file_.target->has_engine_devices) return;
    row("peak", fmt::format("{} at line {}", bytes(usage.peak_bytes), report_.trace.peak_line));
    row("reserved", bytes(usage.peak_reserved_bytes) + " at most");
    if (usage.reserved_bytes == usage.live.bytes) return;
    row("", fmt::format(
                "more than is live, because {} of free blocks stay cached for reuse and {} go to rounding",
                bytes(usage.reserved_bytes - usage.allocated_bytes),
                bytes(usage.allocated_bytes - usage.live.bytes)));
  }

  void grows() {
    const std::optional<model::Course>& course = report_.prediction.course;
    const bool faster = course && course->growth == model::Course::Growth::Faster;
    headline(faster
                 ? fmt::format("grows faster than linearly, by {} {}", rate(), when(report_.trace.stopped_in))
                 : "grows by " + rate());
    if (!report_.growth) return;
    const GrowthExplanation& growth = *report_.growth;
    quote(growth.line, (growth.holder ? "keeps " : "closes ") + growth.cause);
    chain(growth.holder ? "held by" : "cycle");
    if (growth.is_pytorchs) {
      row("cause", fmt::format("PyTorch, whose nodes hold the very tensor that they save, and so all that it "
                               "comes to own ({})",
                               kSavedTensorReport));
    }
    if (growth.kept.empty()) {
      row(std::string(kKeptLabel),
          fmt::format("no tensor data, but host memory for what line {} makes", growth.made_line));
    }
    for (std::size_t i = 0; i < std::min(growth.kept.size(), kMaxKeptShown); ++i) {
      const Kept& kept = growth.kept[i];
      const std::string size = format_bytes(static_cast<double>(kept.bytes));
      const std::string amount = kept.shown_bytes >= kept.bytes
                                     ? size
                                     : fmt::format("a view of {} that pins a base of {}",
                                                   format_bytes(static_cast<double>(kept.shown_bytes)), size);
      row(std::string(i == 0 ? kKeptLabel : ""),
          fmt::format("{}, {}, made at line {}", kept.what, amount, kept.line));
    }
    if (growth.kept.size() > kMaxKeptShown)
      row("", fmt::format("and {} more", growth.kept.size() - kMaxKeptShown));
  }

  void fix(const Fix& fix) {
    constexpr std::array kGradients{"", ", and the first step gets the same gradients",
                                    ", and backward still runs through the same graph"};
    wording_.patch = unified_diff(file_.name, fix.hunks);
    row("fix", fix.change);
    row("", "re-run with this change: " +
                (fix.verdict == Verdict::Steady
                     ? "steady"
                     : "grows by only " + growth_rate(fix.bytes_per_iteration, fix.nodes_per_iteration, 0)) +
                kGradients[static_cast<std::size_t>(fix.gradients)]);
  }

  void waste() {
    headline(fmt::format("waste on {}: {}", file_.device, report_.message));
    if (report_.line) quote(*report_.line, "first seen here");
    for (const auto& [label, text] : rows_of(*report_.waste)) row(label, text);
    row("signature", report_.signature);
    for (const std::string& signature : report_.further_signatures) row("and", signature);
  }

  void bug() {
    headline(fmt::format("{} on {}: {}", name_of(report_.verdict), file_.device, report_.message));
    if (report_.line)
      quote(*report_.line,
            (report_.evidence && report_.verdict == Verdict::Leak ? "leaks here" : "first seen here") +
                (report_.iteration ? ", " + when(*report_.iteration) : ""));
    if (const std::optional<LeakEvidence>& evidence = report_.evidence) {
      chain(std::string(chain_label(evidence->ownership)));
      const auto rows = rows_of(*evidence);
      for (const auto& [label, text] : std::span(rows).subspan(evidence->chain.empty() ? 0 : 1))
        row(label, text);
    } else {
      chain(report_.verdict == Verdict::Leak ? "held by" : "missing");
    }
    if (!rate().empty()) row("grows by", rate());
    if (report_.heap_blocks_per_iteration > 0) {
      row("heap", fmt::format("{} in {} an iteration", format_bytes(report_.heap_bytes_per_iteration),
                              count(report_.heap_blocks_per_iteration, "block")));
    }
    row("signature", report_.signature);
    for (const std::string& signature : report_.further_signatures) row("and", signature);
    row("expected",
        is_closed_step() ? "no memory left after the step" : std::string(name_of(report_.expected)));
  }

  void error() {
    if (!report_.error) return;
    const Raised& error = *report_.error;
    headline(fmt::format("error {}{}", when(error.iteration),
                         file_.target->follows_model() ? ", as in PyTorch" : ""));
    quote(error.line, error.type + ": " + error.message);
  }

  void exhaustion(const Exhaustion& found) {
    const std::string memory = format_bytes(static_cast<double>(found.memory));
    if (found.iteration) {
      row("memory", fmt::format("{} runs out {}{}", memory, when(*found.iteration),
                                found.extrapolated ? " (extrapolated)" : ""));
    } else {
      row("memory", memory + (found.known ? " is enough" : " lasts for as long as the loop could be run"));
    }
    row("", fmt::format("left out: {}{}", found.has_host ? "tensors that are on the cpu, " : "",
                        kLeftOutOfMemory));
  }

  const CheckedFile& file_;
  const Report& report_;
  Wording wording_;
};

}  // namespace

Wording word(const CheckedFile& file) {
  Wording wording = Writer(file).write();
  for (const auto& [label, text] : rows_on_fake_gpu(file.fake_gpu)) wording.rows.push_back({label, text});
  return wording;
}

std::string Series::format(std::int64_t value) const {
  return is_bytes ? format_bytes(static_cast<double>(value)) : format_number(static_cast<double>(value));
}

std::vector<std::int64_t> Series::thinned(std::size_t count) const {
  std::vector<std::int64_t> highest(std::min(count, values.size()));
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::int64_t& stretch = highest[i * highest.size() / values.size()];
    stretch = std::max(stretch, values[i]);
  }
  return highest;
}

std::vector<Series> series_of(const Trace& trace) {
  std::vector<Series> all{{"live"}, {"reserved"}, {"nodes", false}};
  for (const loop::Usage& usage : trace.iterations) {
    all[0].values.push_back(usage.live.bytes);
    all[1].values.push_back(usage.reserved_bytes);
    all[2].values.push_back(usage.live.nodes);
  }
  std::erase_if(all, [](const Series& series) {
    return std::ranges::count(series.values, 0) == std::ssize(series.values);
  });
  return all;
}

}  // namespace leakloop
