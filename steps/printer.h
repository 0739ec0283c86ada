#pragma once

#include "steps/runner.h"

namespace leakloop::steps {

/// The line with which every stored step begins. It tells steps from loops of the loop language.
std::string target_line(const TargetFile& target);

/// A plain script in the framework's own spelling, with the set-up that it needs.
std::string print_script(const TargetFile& target, const Step& step);
/// The same, with the import path that plain `python` needs in order to run it from any folder.
std::string print_repro(const TargetFile& target, const Step& step);
/// The target line and the script without its set-up. This is libFuzzer's input.
std::string print_input(const TargetFile& target, const Step& step);

/// A step as the worker runs it. Its statements say what became of them, and its loop is measured.
struct Instrumented {
  std::string text;
  std::vector<int> setups;                  ///< in the order in which they must run
  std::vector<StatementResult> statements;  ///< those that report, by their numbers in the text
};
Instrumented instrument(const TargetFile& target, const Step& step, const Form* cure = nullptr);

/// A small step for each alternative of a form, for checking its syntax. The first has the first
/// alternatives.
std::vector<std::string> samples_of(const Form& form);
/// The given pieces of set-up and all that they need, in the order in which they must run.
std::vector<int> with_needs(const TargetFile& target, const std::vector<int>& setups);

}  // namespace leakloop::steps
