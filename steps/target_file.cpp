#include "steps/target_file.h"

#include <fmt/format.h>

#include <algorithm>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <regex>

#include "properties/corpus/entry.h"
#include "properties/corpus/files.h"
#include "properties/plumbing/process.h"

namespace leakloop::steps {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxWeight = 10'000;

using Keys = std::vector<std::string_view>;
const Keys kPartKeys{"leakloop", "forms", "definitions", "cures", "axes", "device"};
const Keys kFileKeys{
    "leakloop",    "name",        "extends",    "setup",         "tensors",   "live_bytes",
    "forms",       "cures",       "include",    "definitions",   "preload",   "version",
    "state",       "features",    "devices",    "title",         "assertion", "sweep",
    "more_forms",  "model_loops", "ownership",  "known",         "axes",      "describe_operand",
    "path",        "imports",     "base_forms", "small_garbage", "regions",   "keep_to_thread",
    "waste_audit", "waste_sweep"};
const Keys kFormKeys{"step",  "setup",  "weight", "makes",    "uses",
                     "basic", "region", "raises", "operands", "vary"};

/// The definition that makes a tensor operand of its example.
constexpr std::string_view kOperandMaker = "varied";

bool is_free_placeholder(const std::string& name) {
  return std::ranges::all_of(name, is_identifier_character) &&
         std::ranges::count(Keys{"", "a", "b", "out", "fn", "block"}, name) == 0;
}

void replace_placeholder(std::string& text, const std::string& name, const std::string& replacement) {
  for (std::size_t at = 0; (at = text.find("$" + name, at)) != std::string::npos;) {
    const bool is_whole = !is_identifier_character(text[at + 1 + name.size()]);
    if (is_whole) text.replace(at, 1 + name.size(), replacement);
    at += is_whole ? replacement.size() : 1;
  }
}

fs::path built_in_folder() { return shared_data() / "targets"; }

/// One file's table, with errors that name a place in it.
class Source {
 public:
  explicit Source(fs::path file) : path(std::move(file)) {
    try {
      table = toml::parse(read_source(path));
    } catch (const loop::Refusal& refusal) {
      throw std::runtime_error(describe(refusal, path));
    } catch (const toml::parse_error& error) {
      fail(error.source(), fmt::format("this is not valid TOML: {}", error.description()));
    }
    const toml::node* version = table.get("leakloop");
    if (version == nullptr) fail(table.source(), "a target file begins with `leakloop = 1`");
    try {
      require_known_format(std::to_string(get<std::int64_t>(table, "leakloop", "a number")), {});
    } catch (const loop::Refusal& refusal) {
      fail(version->source(), refusal.what());
    }
  }

  std::string place(const toml::source_region& where) const {
    return fmt::format("{}:{}:{}", path.string(), std::max(where.begin.line, 1U),
                       std::max(where.begin.column, 1U));
  }
  [[noreturn]] void fail(const toml::source_region& where, const std::string& cause) const {
    throw std::runtime_error(place(where) + ": " + cause);
  }

  void allow_only(const toml::table& keys, const Keys& known) const {
    for (const auto& [key, value] : keys) {
      if (std::ranges::count(known, key.str()) == 0)
        fail(key.source(),
             fmt::format("`{}` is no key here; there are {}", key.str(), fmt::join(known, ", ")));
    }
  }

  template <class T>
  T get(const toml::table& from, std::string_view key, std::string_view kind, T fallback = {}) const {
    const toml::node* node = from.get(key);
    if (node == nullptr) return fallback;
    if (!node->is<T>()) fail(node->source(), fmt::format("`{}` must be {}", key, kind));
    return *node->value<T>();
  }
  std::string text(const toml::table& from, std::string_view key, const std::string& fallback = "") const {
    return get<std::string>(from, key, "a string", fallback);
  }
  Code code(const toml::table& from, std::string_view key, const Code& fallback = {}) const {
    return from.contains(key) ? Code{dedented(text(from, key)), place(from.get(key)->source())} : fallback;
  }

  /// A single string is taken for a list of one.
  std::vector<const toml::node*> strings(const toml::table& from, std::string_view key) const {
    const toml::node* node = from.get(key);
    if (node == nullptr) return {};
    std::vector<const toml::node*> nodes{node};
    if (const toml::array* array = node->as_array()) {
      nodes.clear();
      for (const toml::node& each : *array) nodes.push_back(&each);
    }
    for (const toml::node* each : nodes) {
      if (!each->is_string()) fail(each->source(), fmt::format("`{}` must be a list of strings", key));
    }
    return nodes;
  }

  std::vector<std::string> texts(const toml::table& from, std::string_view key) const {
    std::vector<std::string> texts;
    for (const toml::node* each : strings(from, key)) texts.push_back(*each->value<std::string>());
    return texts;
  }

  const toml::table& section(std::string_view key) const {
    static const toml::table kEmpty;
    const toml::node* node = table.get(key);
    if (node != nullptr && !node->is_table()) fail(node->source(), fmt::format("`{}` must be a table", key));
    return node != nullptr ? *node->as_table() : kEmpty;
  }

  /// The keys of a table in the order of the text, which toml++ does not keep.
  static std::vector<std::string> keys_in_order(const toml::table& from) {
    std::map<toml::source_position, std::string> by_place;
    for (const auto& [name, value] : from) by_place.emplace(name.source().begin, name.str());
    std::vector<std::string> keys;
    for (const auto& [where, name] : by_place) keys.push_back(name);
    return keys;
  }
  std::vector<std::string> keys_in_order(std::string_view key) const { return keys_in_order(section(key)); }

  fs::path path;
  toml::table table;
};

fs::path locate(const std::string& name_or_path, const fs::path& folder) {
  if (std::ranges::count(built_in_targets(), name_or_path) > 0)
    return built_in_folder() / (name_or_path + ".toml");
  fs::path path = (folder / name_or_path).lexically_normal();
  if (!fs::exists(path)) {
    throw std::invalid_argument(fmt::format("'{}' is neither a target file nor a built-in target ({})",
                                            name_or_path, fmt::join(built_in_targets(), ", ")));
  }
  return path;
}

class Loader {
 public:
  explicit Loader(std::string device) : device_(std::move(device)) {}

  TargetFile load(const fs::path& path) && {
    add_file(path);
    if (device_ != "cpu" && !has_device_) {
      throw std::runtime_error(
          fmt::format("{}: the target has no entry for {} under [devices]", path.string(), device_));
    }
    for (const Form& form : target_.forms) {
      for (const std::string& variable : form.uses) {
        if (std::ranges::count(target_.forms, variable, &Form::makes) == 0)
          throw std::runtime_error(
              fmt::format("{}: no form makes `{}`, which this one uses", form.place, variable));
      }
    }
    return std::move(target_);
  }

 private:
  void add_file(const fs::path& path) {
    const Source source(path);
    const toml::table& table = source.table;
    source.allow_only(table, kFileKeys);
    open_.push_back(fs::canonical(path));
    if (table.contains("extends")) add_base(source);

    target_.path = path;
    target_.is_built_in =
        fs::canonical(path).string().starts_with(fs::weakly_canonical(built_in_folder()).string() + "/");
    target_.name = source.text(table, "name", path.stem());
    if (!target_.extends) {
      target_.framework = target_.name;
      require_plain_name(source, table.contains("name") ? table.get("name")->source() : table.source(),
                         target_.name);
    }
    target_.title = source.text(table, "title", target_.extends ? target_.title : target_.name);
    target_.has_model_loops = source.get<bool>(table, "model_loops", "true or false");
    target_.assertion = source.text(table, "assertion", target_.assertion);
    const fs::path folder = fs::absolute(path).lexically_normal().parent_path();
    std::vector<fs::path> folders{folder};
    for (const std::string& each : source.texts(table, "path"))
      folders.push_back(fs::weakly_canonical(folder / each));
    target_.folders.insert(target_.folders.begin(), folders.begin(), folders.end());
    std::ranges::copy(source.texts(table, "imports"), std::back_inserter(target_.imports));
    target_.sweep.reset();
    if (table.contains("sweep")) target_.sweep = path.parent_path() / source.text(table, "sweep");
    target_.waste_sweep.reset();
    if (table.contains("waste_sweep"))
      target_.waste_sweep = path.parent_path() / source.text(table, "waste_sweep");
    if (table.contains("preload")) {
      Code& preload = target_.preloads.emplace_back(source.code(table, "preload"));
      preload.text = with_device(preload.text);
    }
    target_.live_bytes = source.code(table, "live_bytes", target_.live_bytes);
    target_.version = source.code(table, "version", target_.version);
    target_.state = source.code(table, "state", target_.state);
    target_.features = source.code(table, "features", target_.features);
    target_.keep_to_thread = source.code(table, "keep_to_thread", target_.keep_to_thread);
    target_.waste_audit = source.code(table, "waste_audit", target_.waste_audit);
    target_.ownership = source.code(table, "ownership", target_.ownership);
    target_.describe_operand = source.code(table, "describe_operand", target_.describe_operand);
    target_.counts_small_garbage = source.get<bool>(table, "small_garbage", "true or false",
                                                    !target_.is_built_in || target_.live_bytes.text.empty());
    target_.has_regions = source.get<bool>(table, "regions", "true or false", target_.has_regions);
    known_ = table.contains("known") ? path.parent_path() / source.text(table, "known") : fs::path();
    target_.more_forms = source.code(table, "more_forms");
    if (table.contains("setup")) target_.common_setups.push_back(add_setup(source.code(table, "setup")));
    if (source.section("devices").contains(device_)) {
      target_.common_setups.push_back(add_setup(source.code(source.section("devices"), device_)));
      has_device_ = true;
    }
    add_contents(source);
  }

  void add_base(const Source& source) {
    const toml::source_region where = source.table.get("extends")->source();
    try {
      const fs::path base = locate(source.text(source.table, "extends"), source.path.parent_path());
      if (std::ranges::count(open_, fs::canonical(base)) > 0) source.fail(where, "this file extends itself");
      add_file(base);
    } catch (const std::invalid_argument& missing) {
      source.fail(where, missing.what());
    }
    target_.extends = true;
    if (!known_.empty()) target_.known_of_base.add_file(known_);
    for (Form& form : target_.forms) form.is_own = false;
    for (Setup& setup : target_.setups) setup.is_own = false;
    if (!source.table.contains("base_forms")) return;
    for (const toml::node* name : source.strings(source.table, "base_forms")) {
      if (!target_.find_form(*name->value<std::string>()))
        source.fail(name->source(),
                    fmt::format("the base target has no form '{}'", *name->value<std::string>()));
    }
    const std::vector<std::string> wanted = source.texts(source.table, "base_forms");
    std::erase_if(target_.forms, [&](const Form& form) {
      return !form.is_tensor && std::ranges::count(wanted, form.name) == 0;
    });
  }

  /// Definitions come first, because a form may mention one from any of the included files.
  void add_contents(const Source& main) {
    std::vector<Source> parts;
    for (const toml::node* name : main.strings(main.table, "include")) {
      const Source& part = parts.emplace_back(main.path.parent_path() / *name->value<std::string>());
      part.allow_only(part.table, kPartKeys);
      if (part.text(part.table, "device", device_) != device_) parts.pop_back();
    }
    std::vector<const Source*> sources{&main};
    for (const Source& part : parts) sources.push_back(&part);

    for (const Source* source : sources) {
      for (const std::string& name : source->keys_in_order("definitions"))
        add_setup(source->code(source->section("definitions"), name), name);
      for (const std::string& name : source->keys_in_order("axes")) add_axis(*source, name);
    }
    add_tensors(main);
    for (const Source* source : sources) {
      for (const std::string& name : source->keys_in_order("forms"))
        add_form(*source, "forms", name, target_.forms);
      for (const std::string& name : source->keys_in_order("cures"))
        add_form(*source, "cures", name, target_.cures);
    }
    if (std::ranges::none_of(target_.forms, [](const Form& form) { return form.is_own && !form.is_tensor; }))
      main.fail(main.table.source(), "the file has no form; add a [forms.NAME] with a `step`");
  }

  void add_axis(const Source& source, const std::string& name) {
    const toml::table& axes = source.section("axes");
    const std::vector<std::string> alternatives = source.texts(axes, name);
    if (alternatives.empty() || !is_free_placeholder(name))
      source.fail(axes.get(name)->source(),
                  "an axis needs a name that is no placeholder yet, and a list of alternatives");
    axes_[name] = with_axes(fmt::format("$({})", fmt::join(alternatives, "|")));
  }

  /// The text with a choice in the place of each axis.
  std::string with_axes(std::string text) const {
    for (const auto& [name, choice] : axes_) replace_placeholder(text, name, choice);
    return text;
  }

  void add_tensors(const Source& source) {
    for (const toml::node* node : source.strings(source.table, "tensors")) {
      const std::string expression = dedented(*node->value<std::string>());
      const auto number = std::ranges::count_if(target_.forms, &Form::is_tensor) + 1;
      // The first is the usual one, and an entry of a file that extends another is that file's subject.
      Form form{.name = fmt::format("tensor_{}", number),
                .weight = Form::kDefaultWeight * (number == 1 ? 4 : 1),
                .is_basic = !target_.extends,
                .is_tensor = true};
      add(source, *node, "$out = " + expression, std::move(form), target_.forms);
    }
    if (std::ranges::none_of(target_.forms, &Form::is_tensor))
      source.fail(source.table.source(),
                  "a target needs either `extends`, or `tensors` to say how a step gets its first");
  }

  void add_form(const Source& source, std::string_view section, const std::string& name,
                std::vector<Form>& list) {
    const toml::node& node = *source.section(section).get(name);
    require_plain_name(source, node.source(), name);
    if (!node.is_table() || !node.as_table()->contains("step"))
      source.fail(node.source(), fmt::format("[{}.{}] needs a `step`", section, name));
    const toml::table& table = *node.as_table();
    source.allow_only(table, kFormKeys);
    const auto weight = source.get<std::int64_t>(table, "weight", "a whole number", Form::kDefaultWeight);
    if (weight < 1 || weight > kMaxWeight)
      source.fail(table.get("weight")->source(), fmt::format("a weight is from 1 to {}", kMaxWeight));
    Form form{.name = name,
              .weight = static_cast<int>(weight),
              .makes = source.text(table, "makes"),
              .is_basic = source.get<bool>(table, "basic", "true or false"),
              .is_region = source.get<bool>(table, "region", "true or false", true),
              .may_only_raise = source.get<bool>(table, "raises", "true or false")};
    form.uses = source.texts(table, "uses");
    if (table.contains("vary")) form.varied_traits = traits_in(source, table);
    std::string step = source.text(table, "step");
    if (const toml::node* operands = table.get("operands")) add_operands(source, *operands, form, step);
    if (table.contains("setup")) form.setups.push_back(add_setup(source.code(table, "setup")));
    const Form& added = add(source, *table.get("step"), step, std::move(form), list);
    if (section == "cures" && !added.is_region)
      source.fail(node.source(), "a cure is a `with` around `$block`, and has no other placeholder");
  }

  /// The traits of tensors are the keyword arguments of the definition that makes them.
  std::vector<std::string> traits_in(const Source& source, const toml::table& form) const {
    const auto maker = std::ranges::find(target_.setups, kOperandMaker, &Setup::name);
    const std::string code = maker != target_.setups.end() ? maker->code.text : "";
    const std::vector<std::string> traits = source.texts(form, "vary");
    for (const std::string& trait : traits) {
      if (trait != kInteger && !mentions(code.substr(0, code.find('\n')), trait))
        source.fail(form.get("vary")->source(),
                    fmt::format("'{}' is no trait that this target can vary", trait));
    }
    return traits;
  }

  /// In the step, a tensor operand becomes a call that varies its example.
  void add_operands(const Source& source, const toml::node& node, Form& form, std::string& step) const {
    if (!node.is_table()) source.fail(node.source(), "`operands` must be a table");
    for (const std::string& name : Source::keys_in_order(*node.as_table())) {
      const toml::node& example = *node.as_table()->get(name);
      if (!is_free_placeholder(name))
        source.fail(
            example.source(),
            fmt::format("an operand cannot be named '{}'; choose a name that is no placeholder yet", name));
      Operand operand{name, dedented(example.value<std::string>().value_or(""))};
      std::string use = fmt::format("$@{}", form.operands.size());
      if (example.is_integer()) {
        operand.example = {{*example.value<std::int64_t>()}};
      } else if (operand.expression.empty()) {
        source.fail(example.source(),
                    "an operand is an integer, or a string with an expression for a tensor");
      } else if (target_.describe_operand.text.empty()) {
        source.fail(example.source(), "only a target with `describe_operand` can vary a tensor");
      } else {
        use = fmt::format("{}({}{})", kOperandMaker, operand.expression, use);
      }
      const std::string before = step;
      replace_placeholder(step, name, use);
      if (step == before) source.fail(example.source(), fmt::format("the step does not use `${}`", name));
      form.operands.push_back(std::move(operand));
    }
  }

  const Form& add(const Source& source, const toml::node& node, const std::string& text, Form form,
                  std::vector<Form>& list) {
    form.place = source.place(node.source());
    try {
      return target_.add(std::move(form), with_device(with_axes(text)), list);
    } catch (const TemplateError& error) {
      // The line break after an opening """ is not part of the text, so lines are counted from its end.
      toml::source_region where = node.source();
      const auto lines_after = static_cast<unsigned>(std::ranges::count(text, '\n') - error.line);
      if (where.end.line >= where.begin.line + lines_after) where.begin.line = where.end.line - lines_after;
      source.fail(where, error.what());
    }
  }

  /// In code, the string '@device' stands for the name of the device.
  std::string with_device(const std::string& text) const {
    static const std::regex kPlaceholder(R"((['"])@device\1)");
    return std::regex_replace(text, kPlaceholder, "$1" + device_ + "$1");
  }

  int add_setup(Code code, const std::string& name = "") {
    code.text = with_device(code.text);
    const auto same =
        std::ranges::find(target_.setups, code.text, [](const Setup& each) { return each.code.text; });
    if (same != target_.setups.end()) return static_cast<int>(same - target_.setups.begin());
    std::vector<int> needs = name.empty() ? std::vector<int>() : target_.definitions_in(code.text);
    target_.setups.push_back({std::move(code), name, std::move(needs), true});
    return static_cast<int>(target_.setups.size()) - 1;
  }

  /// Names go into signatures and headers.
  static void require_plain_name(const Source& source, const toml::source_region& where,
                                 const std::string& name) {
    if (name.empty() || name.find_first_of("#+:\r\n\t") != std::string::npos || trimmed(name) != name)
      source.fail(where,
                  fmt::format("'{}' cannot be a name: it must be one line, without '#', '+' or ':'", name));
  }

  std::string device_;
  bool has_device_ = false;
  std::vector<fs::path> open_;
  std::map<std::string, std::string> axes_;  ///< the choice that each name stands for
  fs::path known_;                           ///< the mute list that the last file names
  TargetFile target_;
};

}  // namespace

std::vector<int> TargetFile::definitions_in(std::string_view text) const {
  std::vector<int> numbers;
  for (int number = 0; number < std::ssize(setups); ++number) {
    if (!setups[number].name.empty() && mentions(text, setups[number].name)) numbers.push_back(number);
  }
  return numbers;
}

const Form& TargetFile::add(Form form, std::string_view text, std::vector<Form>& list) {
  using enum Piece::Kind;
  form.step = Template(text, static_cast<int>(form.operands.size()));
  form.is_own = true;
  form.is_region &= form.step.is_with() && form.uses.empty() &&
                    std::ranges::none_of(std::array{First, Second, Out, Function, Operand},
                                         [&](Piece::Kind kind) { return form.step.may_have(kind); });
  // A name that the file's own set-up may bind is not the base target's definition of that name.
  std::vector<int> definitions = definitions_in(text);
  std::erase_if(definitions, [&](int number) {
    return !setups[number].is_own && std::ranges::any_of(setups, [&](const Setup& own) {
      return own.is_own && own.name.empty() && mentions(own.code.text, setups[number].name);
    });
  });
  form.setups.insert(form.setups.begin(), definitions.begin(), definitions.end());
  const auto same = std::ranges::find(list, form.name, &Form::name);
  return (same != list.end() ? *same : list.emplace_back()) = std::move(form);
}

bool TargetFile::has_own_operands() const {
  return !is_built_in &&
         std::ranges::any_of(forms, [](const Form& form) { return form.is_own && !form.operands.empty(); });
}

std::optional<int> TargetFile::find_form(std::string_view form_name) const {
  const auto found = std::ranges::find(forms, form_name, &Form::name);
  return found == forms.end() ? std::nullopt : std::optional(static_cast<int>(found - forms.begin()));
}

std::vector<std::string> built_in_targets() {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(built_in_folder())) {
    if (entry.path().extension() == ".toml") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

TargetFile read_target_file(const std::string& name_or_path, const std::string& device) {
  return Loader(device).load(locate(name_or_path, ""));
}

}  // namespace leakloop::steps
