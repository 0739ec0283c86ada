#include "steps/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "properties/loop/syntax.h"
#include "properties/plumbing/text.h"

namespace leakloop::steps {
namespace {

/// Reading backtracks, so a damaged file could otherwise take for ever.
constexpr int kMaxStatementsTried = 5'000;
constexpr int kMaxNesting = 12;

/// Takes a name such as `t12` from the front of the text, and returns its number; or zero.
int take_numbered(std::string_view& text, std::string_view stem) {
  int number = 0;
  if (!text.starts_with(stem)) return 0;
  const char* end = std::from_chars(text.data() + stem.size(), text.data() + text.size(), number).ptr;
  text.remove_prefix(end - text.data());
  return std::max(number, 0);
}

/// Where each of the lines at the front of the text ends, as long as they have this indentation.
std::vector<std::size_t> ends_of_indented_lines(std::string_view text, std::string_view indentation) {
  std::vector<std::size_t> ends;
  for (std::size_t start = 0; start < text.size() && text.substr(start).starts_with(indentation);)
    start = ends.emplace_back(std::min(text.find('\n', start), text.size())) + 1;
  return ends;
}

class Reader {
 public:
  Reader(const TargetFile& target, std::string_view text) : target_(target) {
    int number = 0;
    for (const std::string_view line : lines_of(text)) {
      ++number;
      if (trimmed(line).empty() || line.starts_with('#')) continue;
      if (line[0] != ' ' && line[0] != '\t')
        parts_.push_back({std::string(trimmed(line)), "", number});
      else if (!parts_.empty())
        parts_.back().body += std::string(line) + "\n";
    }
  }

  Step read() {
    const Part* definition = find("def step():");
    if (definition == nullptr) throw loop::Refusal({1, 1}, "this is no closed step: it has no `def step():`");
    std::optional<Block> body = block(dedented(definition->body));
    if (!body) refuse(*definition, unmatched_);
    Step step{std::move(*body)};
    const Part& last = parts_.back();
    if (last.header.starts_with("with ")) {
      const std::optional<Block> region = block(last.header + "\n    pass");
      if (!region || !target_.forms[region->front().form].is_region) refuse(last, last.header);
      step.region = region->front();
    }
    return step;
  }

 private:
  /// A statement at the top level.
  struct Part {
    std::string header, body;
    int line = 0;
  };
  struct Match {
    Statement statement;
    std::size_t left = 0;  ///< how much of the text follows it
  };
  /// The pieces that are still to be matched: those of an alternative, and then what follows its choice.
  struct Rest {
    std::span<const Piece> pieces;
    const Rest* outer = nullptr;
  };

  [[noreturn]] void refuse(const Part& part, std::string_view line) const {
    const std::size_t at = part.body.find(line);
    const auto offset = at == std::string::npos ? 0 : 1 + std::ranges::count(part.body.substr(0, at), '\n');
    throw loop::Refusal({part.line + static_cast<int>(offset), 1},
                        fmt::format("no form of the target {} has `{}`", target_.name, line));
  }

  const Part* find(const std::string& header) const {
    const auto found = std::ranges::find(parts_, header, &Part::header);
    return found == parts_.end() ? nullptr : &*found;
  }

  std::optional<Block> block(std::string_view text) {
    if (text == "pass") return Block();
    if (++nesting_ > kMaxNesting) throw loop::Refusal({1, 1}, "the step is nested too deeply");
    std::optional<Block> statements(std::in_place);
    while (statements && !text.empty()) {
      if (std::optional<Match> match = statement(text)) {
        statements->push_back(std::move(match->statement));
        text.remove_prefix(std::min(text.size(), text.size() - match->left + 1));
      } else {
        if (unmatched_.empty()) unmatched_ = text.substr(0, text.find('\n'));
        statements.reset();
      }
    }
    --nesting_;
    return statements;
  }

  /// The longest statement at the front of the text.
  std::optional<Match> statement(std::string_view text) {
    if (++tried_ > kMaxStatementsTried) throw loop::Refusal({1, 1}, "the step is too long");
    std::optional<Match> longest = caught_statement(text);
    for (int form = 0; form < std::ssize(target_.forms); ++form) {
      const Template& step = target_.forms[form].step;
      if (target_.forms[form].why_skipped.empty() && text.starts_with(step.pieces().front().text))
        match({step.pieces()}, text, plain_statement(target_, form), longest);
    }
    if (longest) unmatched_.clear();
    return longest;
  }

  std::optional<Match> caught_statement(std::string_view text) {
    constexpr std::string_view kOpening = "try:\n";
    constexpr std::string_view kHandler = "\nexcept Exception:\n    pass";
    const std::size_t end = text.find(kHandler);
    if (!text.starts_with(kOpening) || end == std::string_view::npos || end < kOpening.size())
      return std::nullopt;
    std::optional<Block> inner = block(dedented(text.substr(kOpening.size(), end - kOpening.size())));
    if (!inner || inner->size() != 1) return std::nullopt;
    inner->front().is_caught = true;
    return Match{std::move(inner->front()), text.size() - end - kHandler.size()};
  }

  void match(Rest rest, std::string_view text, Statement statement, std::optional<Match>& longest) {
    using enum Piece::Kind;
    const auto takes_variable = [&](int& variable) {
      const int number = take_numbered(text, "t");
      const int earlier = std::exchange(variable, number);
      return number > 0 && (earlier == Statement::kOpen || earlier == number);
    };
    while (!rest.pieces.empty() || rest.outer != nullptr) {
      if (rest.pieces.empty()) {
        rest = *rest.outer;
        continue;
      }
      const Piece& piece = rest.pieces.front();
      rest.pieces = rest.pieces.subspan(1);
      switch (piece.kind) {
        case Text:
          if (!text.starts_with(piece.text)) return;
          text.remove_prefix(piece.text.size());
          break;
        case First:
        case Second:
        case Out:
          if (!takes_variable(piece.kind == First ? statement.first
                                                  : (piece.kind == Out ? statement.out : statement.second)))
            return;
          break;
        case Function:
          if (!read_function(take_numbered(text, "fn"), statement)) return;
          break;
        case Operand: {
          std::optional<Variation> variation = target_.forms[statement.form].operands[piece.index].read(text);
          if (!variation) return;
          statement.operands[piece.index] = std::move(*variation);
          break;
        }
        case Choice:
          for (int alternative = 0; alternative < std::ssize(piece.alternatives); ++alternative) {
            statement.choices[piece.index] = alternative;
            match({piece.alternatives[alternative], &rest}, text, statement, longest);
          }
          return;
        case Block: return match_block(piece, rest, text, statement, longest);
      }
    }
    const bool ends_here = text.empty() || (text.starts_with('\n') && !text.starts_with("\n "));
    if (ends_here && (!longest || text.size() < longest->left)) longest = {std::move(statement), text.size()};
  }

  /// The form may go on at the block's indentation, so the block may end after any of those lines.
  void match_block(const Piece& piece, const Rest& rest, std::string_view text, Statement& statement,
                   std::optional<Match>& longest) {
    std::vector<std::size_t> ends = ends_of_indented_lines(text, piece.text);
    if (rest.pieces.empty() && !ends.empty()) ends = {ends.back()};
    for (const std::size_t end : ends) {
      if (!rest.pieces.empty() && !text.substr(end).starts_with(rest.pieces.front().text)) continue;
      if (std::optional<steps::Block> inner = block(dedented(text.substr(0, end)))) {
        statement.blocks[piece.index] = std::move(*inner);
        match(rest, text.substr(end), statement, longest);
      }
    }
  }

  bool read_function(int number, Statement& caller) {
    const Part* definition = find(fmt::format("def fn{}(t1):", number));
    if (definition == nullptr) return false;
    const std::string text = dedented(definition->body);
    const std::size_t last_line = text.rfind('\n') + 1;
    std::string_view ending = std::string_view(text).substr(last_line);
    caller.function_raises = ending == "raise RuntimeError";
    caller.function_result = std::max(take_numbered(ending, "return t"), 1);
    if (!caller.function_raises && !ending.empty()) refuse(*definition, text.substr(last_line));
    std::optional<Block> body = block(text.substr(0, std::max<std::size_t>(last_line, 1) - 1));
    if (!body) refuse(*definition, unmatched_);
    caller.function = std::move(*body);
    return true;
  }

  const TargetFile& target_;
  std::vector<Part> parts_;
  std::string unmatched_;  ///< the innermost line that could not be read
  int tried_ = 0;
  int nesting_ = 0;
};

}  // namespace

Step read_step(const TargetFile& target, std::string_view text) {
  Step step = Reader(target, text).read();
  repair(target, step);
  return step;
}

}  // namespace leakloop::steps
