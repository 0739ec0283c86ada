#include "steps/printer.h"

#include <fmt/format.h>

#include <algorithm>

#include "properties/corpus/entry.h"
#include "properties/plumbing/hash.h"

namespace leakloop::steps {
namespace {

constexpr std::string_view kIndent = "    ";
/// With at most this many own forms, line coverage is keyed by the calling form, so a helper that several
/// forms call is a new feature for each. With more forms, that would flood the corpus.
constexpr int kMaxFormsWithContext = 60;

/// The text of a statement, without a final line break. `block` gives the text of each block.
std::string expand(const Form& form, const Statement& statement, std::string_view function,
                   const std::function<std::string(int)>& block) {
  std::string text;
  for (const Piece* piece : form.step.chosen(statement.choices)) {
    using enum Piece::Kind;
    switch (piece->kind) {
      case Text: text += piece->text; break;
      case First: text += fmt::format("t{}", statement.first); break;
      case Second: text += fmt::format("t{}", statement.second); break;
      case Out: text += fmt::format("t{}", statement.out); break;
      case Function: text += function; break;
      case Block: text += indented(block(piece->index), piece->text); break;
      case Operand: text += form.operands[piece->index].print(statement.operands[piece->index]); break;
      case Choice: break;
    }
  }
  return text;
}

class Printer {
 public:
  Printer(const TargetFile& target, bool is_instrumented)
      : target_(target), is_instrumented_(is_instrumented) {
    gives_context_ = std::ranges::count_if(target.forms, &Form::is_own) <= kMaxFormsWithContext;
  }

  /// The functions, the step and the loop.
  std::string print(const Step& step, const Form* cure = nullptr) {
    std::string body = block(step.body, false);
    if (is_instrumented_) body += fmt::format("\n_observe(locals(), [{}])", fmt::join(observed_, ", "));
    std::string call = "step()";
    if (cure != nullptr)
      call = surround(*cure, {.choices = std::vector<int>(cure->step.choice_sizes().size())}, call);
    std::string loop = fmt::format("for i in {}:\n{}", is_instrumented_ ? "_runs(range(100))" : "range(100)",
                                   indented(call, kIndent));
    if (step.region) loop = surround(target_.forms[step.region->form], *step.region, loop);
    return fmt::format("{}def step():\n{}\n\n{}\n", functions_, indented(body, kIndent), loop);
  }

  std::vector<int> setups() const { return with_needs(target_, setups_); }
  std::vector<StatementResult> reporting_statements() && { return std::move(reporting_); }

 private:
  std::string surround(const Form& form, const Statement& statement, const std::string& inner) {
    note_setups(form, statement);
    return expand(form, statement, "", [&](int) { return inner; });
  }

  void note_setups(const Form& form, const Statement& statement) {
    if (form.setups.empty()) return;
    const std::string text = expand(form, statement, "", [](int) { return ""; });
    for (const int number : form.setups) {
      const std::string& name = target_.setups[number].name;
      if (name.empty() || mentions(text, name)) setups_.push_back(number);
    }
  }

  std::string block(const Block& statements, bool in_function) {
    std::string text;
    for (const Statement& each : statements)
      text += (text.empty() ? "" : "\n") + statement(each, in_function);
    return text.empty() ? "pass" : text;
  }

  std::string define_function(const Statement& caller) {
    const std::string body = caller.function.empty() ? "" : block(caller.function, true) + "\n";
    const std::string end =
        caller.function_raises ? "raise RuntimeError" : fmt::format("return t{}", caller.function_result);
    std::string name = fmt::format("fn{}", ++function_count_);
    functions_ += fmt::format("def {}(t1):\n{}\n\n", name, indented(body + end, kIndent));
    return name;
  }

  std::string statement(const Statement& statement, bool in_function) {
    const Form& form = target_.forms[statement.form];
    note_setups(form, statement);
    const std::string function =
        form.step.has(Piece::Kind::Function, statement.choices) ? define_function(statement) : "";
    std::string text = expand(form, statement, function,
                              [&](int index) { return block(statement.blocks[index], in_function); });
    // A function may be traced or compiled, so it does nothing that its repro would not do.
    if (is_instrumented_ && !in_function) return reporting(statement, text);
    if (!statement.is_caught) return text;
    return fmt::format("try:\n{}\nexcept Exception:\n    {}", indented(text, kIndent),
                       is_instrumented_ ? "_caught()" : "pass");
  }

  std::string reporting(const Statement& statement, std::string text) {
    const Form& form = target_.forms[statement.form];
    if (statement.out != Statement::kOpen && form.is_own)
      observed_.insert(fmt::format("'t{}'", statement.out));
    if (gives_context_) {
      std::uint64_t context = mix(1, statement.form);
      for (const int choice : statement.choices) context = mix(context, choice);
      text = fmt::format("_context[0] = {}\n{}", form.is_own ? static_cast<std::uint32_t>(context) : 0, text);
    }
    reporting_.push_back({statement.form, statement.operands});
    return fmt::format("try:\n{0}\n    _marks[{1}] |= {3}\nexcept Exception:\n    _caught({1}){2}",
                       indented(text, kIndent), reporting_.size() - 1,
                       statement.is_caught ? "" : "\n    raise", StatementResult::kRan);
  }

  const TargetFile& target_;
  bool is_instrumented_;
  bool gives_context_ = false;
  std::string functions_;
  int function_count_ = 0;
  std::vector<int> setups_ = target_.common_setups;
  std::vector<StatementResult> reporting_;
  std::set<std::string> observed_;
};

void add_with_needs(const TargetFile& target, int setup, std::vector<int>& ordered) {
  if (std::ranges::count(ordered, setup) > 0) return;
  for (const int needed : target.setups[setup].needs) add_with_needs(target, needed, ordered);
  ordered.push_back(setup);
}

/// Adds a set of choices for each further alternative. `choices` has those that lead to these pieces.
void add_alternatives(const std::vector<Piece>& pieces, std::vector<int> choices,
                      std::vector<std::vector<int>>& all) {
  for (const Piece& piece : pieces) {
    for (int alternative = 0; alternative < std::ssize(piece.alternatives); ++alternative) {
      choices[piece.index] = alternative;
      if (alternative > 0) all.push_back(choices);
      add_alternatives(piece.alternatives[alternative], choices, all);
      choices[piece.index] = 0;
    }
  }
}

}  // namespace

std::vector<int> with_needs(const TargetFile& target, const std::vector<int>& setups) {
  std::vector<int> ordered;
  for (const int setup : setups) add_with_needs(target, setup, ordered);
  return ordered;
}

std::string target_line(const TargetFile& target) {
  return fmt::format("{}{}\n", kStepLine, target.framework);
}

std::string print_script(const TargetFile& target, const Step& step) {
  Printer printer(target, false);
  const std::string rest = printer.print(step);
  std::string text;
  for (const int number : printer.setups()) {
    const std::string& code = target.setups[number].code.text;
    const bool is_import = code.find('\n') == std::string::npos && mentions(code, "import");
    text +=
        (text.empty() ? "" : (is_import && text.find("\n\n") == std::string::npos ? "\n" : "\n\n")) + code;
  }
  return text + (text.empty() ? "" : "\n\n") + rest;
}

std::string print_repro(const TargetFile& target, const Step& step) {
  std::string text;
  // A string in JSON is one in Python too.
  for (const std::string& folder : target.import_folders)
    text += fmt::format("import sys; sys.path.append({})\n", dump(folder));
  return text + print_script(target, step);
}

std::string print_input(const TargetFile& target, const Step& step) {
  return target_line(target) + Printer(target, false).print(step);
}

Instrumented instrument(const TargetFile& target, const Step& step, const Form* cure) {
  Printer printer(target, true);
  std::string text = printer.print(step, cure);
  std::vector<int> setups = printer.setups();
  return {std::move(text), std::move(setups), std::move(printer).reporting_statements()};
}

std::vector<std::string> samples_of(const Form& form) {
  std::vector<std::vector<int>> all{std::vector<int>(form.step.choice_sizes().size())};
  add_alternatives(form.step.pieces(), all[0], all);
  std::vector<std::string> samples;
  for (std::vector<int>& choices : all) {
    const Statement statement{.choices = std::move(choices), .operands = Variations(form.operands.size())};
    samples.push_back(expand(form, statement, "fn1", [](int) { return "pass"; }));
  }
  return samples;
}

}  // namespace leakloop::steps
