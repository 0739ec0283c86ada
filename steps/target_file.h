#pragma once

// A framework, or someone's own ops, as a TOML file describes it. docs/targets.md has the format.

#include <filesystem>
#include <map>
#include <optional>

#include "properties/corpus/mutes.h"
#include "steps/operands/operand.h"
#include "steps/template.h"

namespace leakloop::steps {

/// Python from a target file.
struct Code {
  std::string text;
  std::string place;  ///< "file:line:column"
};

/// Top-level code that steps need. A script has it only if it is common to all steps, or a statement needs
/// it.
struct Setup {
  Code code;
  std::string name;        ///< of a definition, which is needed wherever that name is mentioned
  std::vector<int> needs;  ///< the definitions that it mentions
  bool is_own = false;
};

struct Form {
  static constexpr int kDefaultWeight = 10;

  std::string name;
  std::string place;
  Template step;
  std::vector<Operand> operands;
  std::optional<std::vector<std::string>>
      varied_traits;        ///< set if not all that the framework offers are wanted
  std::vector<int> setups;  ///< its own, and the definitions that any of its alternatives mentions
  int weight = kDefaultWeight;
  /// Variables other than tensors, such as a module, that it binds for later statements, and that it reads.
  std::string makes;
  std::vector<std::string> uses;
  /// Shrinking puts a basic form in the place of any other, so that one cause gets one signature.
  bool is_basic = false;
  bool is_tensor = false;  ///< whether it is an entry of `tensors`
  bool is_region = false;  ///< whether it can stand around the loop
  bool is_own =
      false;  ///< whether it comes from the file that was named, rather than from one that it extends
  bool may_only_raise = false;  ///< whether it is meant to raise, so that it need never run to its end
  std::string why_skipped;      ///< set once the framework is found to lack something that the form needs
};

struct TargetFile {
  std::filesystem::path path;
  std::string name;
  std::string framework;  ///< the name of the target at the root of `extends`
  std::string title;      ///< the framework, as a sentence names it
  bool extends = false;
  bool is_built_in = false;  ///< whether it comes with leakloop
  bool has_model_loops = false;
  bool has_regions = true;
  /// Whether its set-up turns out to load a library that is not the framework's, and one built with ASan.
  bool has_native_code = false, is_sanitized = false;
  std::optional<std::filesystem::path> sweep, waste_sweep;

  std::vector<std::filesystem::path> folders;  ///< for Python's import path
  std::vector<std::string> import_folders;     ///< those of them from which the set-up turns out to import
  std::vector<Code> preloads;
  std::vector<std::string> imports;  ///< own modules that the worker imports once, before it forks
  Code live_bytes, version, state, features, more_forms, ownership, describe_operand, keep_to_thread;
  Code waste_audit;
  bool counts_small_garbage = true;  ///< whether garbage without tensors is a leak
  Mutes known_of_base;               ///< the known bugs of the targets that it extends
  std::string assertion;

  std::vector<Setup> setups;
  std::vector<int> common_setups;
  std::vector<Form> forms;  ///< in the order of the text, the base target's first
  std::vector<Form> cures;  ///< They serve only the mute lists that name them.

  /// Adds an own form to `forms` or `cures`, in place of one of the same name. Throws TemplateError.
  const Form& add(Form form, std::string_view text, std::vector<Form>& list);
  /// The numbers of the definitions that the text mentions.
  std::vector<int> definitions_in(std::string_view text) const;
  /// Whether a form of the file itself has operands, as that of an example has.
  bool has_own_operands() const;
  std::optional<int> find_form(std::string_view form_name) const;
};

/// The names of the targets that come with leakloop.
std::vector<std::string> built_in_targets();

/// Reads a built-in target or a `.toml` file. Throws std::runtime_error, with the place and the cause, for a
/// mistake in it.
TargetFile read_target_file(const std::string& name_or_path, const std::string& device = "cpu");

}  // namespace leakloop::steps
