#include "properties/shrink/shrinking.h"

#include "properties/loop/printer.h"

namespace leakloop::shrinker {
namespace {

/// Whether a loop runs to its end under `python`. Once it does, shrinking keeps it that way.
bool is_plain(Verdict expected) { return expected == Verdict::Steady || expected == Verdict::Grows; }

}  // namespace

Shrinking::Shrinking(loop::Loop loop, std::string signature, Target& target, const CheckOptions& options)
    : loop_(std::move(loop)), signature_(std::move(signature)), target_(target), options_(options) {
  options_.explain_growth = check_of(signature_) == kGrowthCheck;
  options_.fresh = false;
  // If not even this has the signature, as with a crash that comes and goes, nothing smaller will be
  // accepted.
  accept_any(loop_);
}

Shrinking::Size Shrinking::size_of(const loop::Loop& loop, const std::string& text) {
  std::int64_t blocks = 0;
  std::int64_t expressions = 0;
  std::int64_t weight = 0;
  loop::for_each_statement(loop.statements,
                           [&](const loop::Stmt& stmt) { blocks += static_cast<int>(stmt.is_compound()); });
  loop::for_each_expression(loop.statements, [&](const loop::Expr& expr) {
    ++expressions;
    weight += std::min<std::int64_t>(expr.integer, std::int64_t{1} << 40);
    if (expr.kind == loop::Expr::Kind::Binary) weight += static_cast<int>(expr.op);
  });
  return {loop::count_statements(loop), blocks, expressions, weight, std::ssize(text)};
}

bool Shrinking::attempt(loop::Loop candidate) {
  loop::remove_dependents(candidate);
  loop::remove_unused_imports(candidate);
  return judge(candidate, true);
}

bool Shrinking::judge(const loop::Loop& candidate, bool must_shrink) {
  if (since_hang_ && since_hang_->seconds() > loop::Budget::kMaxShrinkingSeconds) return false;
  // What is judged is the text, because that is what will be saved.
  std::string text = loop::print(candidate);
  const Size size = size_of(candidate, text);
  if ((must_shrink && size >= size_) || rejected_.contains(text)) return false;
  try {
    loop::Program program = loop::compile_text(text);
    const Report report = check(program, target_, options_);
    if (report.shows(signature_) && (is_plain(report.expected) || !is_plain(expected_))) {
      loop_ = std::move(program.loop);
      size_ = size;
      expected_ = report.expected;
      ++improvements_;
      if (report.trace.hung && !since_hang_) {
        since_hang_.emplace();
        options_.budget.seconds = loop::Budget::kBriefHangSeconds;
      }
      return true;
    }
  } catch (const loop::Refusal&) {  // NOLINT(bugprone-empty-catch): rejected like any other
  }
  rejected_.insert(std::move(text));
  return false;
}

void Shrinking::edit_statements(const std::function<bool(loop::Loop&, const loop::Place&)>& edit) {
  for (std::size_t i = loop::places(loop_).size(); i-- > 0;) {
    loop::Loop candidate = loop_;
    const std::vector<loop::Place> places = loop::places(candidate);
    if (i < places.size() && edit(candidate, places[i])) attempt(std::move(candidate));
  }
}

void Shrinking::replace_expressions(
    const std::function<std::vector<loop::Expr>(const loop::Expr&)>& replacements) {
  const auto improve = [&](std::size_t i) {
    for (loop::Expr& replacement : replacements(*loop::operands(loop_)[i])) {
      loop::Loop candidate = loop_;
      *loop::operands(candidate)[i] = std::move(replacement);
      if (attempt(std::move(candidate))) return true;
    }
    return false;
  };
  for (std::size_t i = 0; i < loop::operands(loop_).size();) {
    if (!improve(i)) ++i;
  }
}

}  // namespace leakloop::shrinker
