#include "steps/runner.h"

#include <fmt/core.h>

#include <regex>

#include "properties/targets/fake_gpu.h"
#include "properties/targets/python_worker.h"
#include "properties/targets/torch_target.h"
#include "steps/printer.h"
#include "steps/waste_json.h"

namespace leakloop::steps {
namespace {

constexpr int kScreeningRuns = 8;
/// The first run of a step whose sizes grow has this many calls, so that a small cache is no suspect.
constexpr int kCallsToFillACache = 16;
/// A step gets at least this long, even once the time is up.
constexpr int kLeastSeconds = 3;
/// A varied operand may make an op slow, or keep it from converging, which is no hang. Its step gets a
/// second, and this many times as long as the slowest call without one.
constexpr double kPatienceWithOperands = 16;
/// A set-up may build an extension, but a campaign gives up on a worker that is silent for two minutes.
constexpr int kProbeSeconds = 100;

Json code_json(const Code& code) { return {{"text", code.text}, {"place", code.place}}; }

Json configuration_of(const TargetFile& target, const std::string& device) {
  const Form& tensor = *std::ranges::find_if(target.forms, &Form::is_tensor);
  const std::string statement = samples_of(tensor)[0];
  Json json{{"title", target.title},
            {"device", device},
            {"extends", target.extends},
            {"folders", target.folders},
            {"common", target.common_setups},
            {"assertion", target.assertion},
            {"tensor", code_json({statement.substr(statement.find('=') + 1), tensor.place})},
            {"live_bytes", code_json(target.live_bytes)},
            {"version", code_json(target.version)},
            {"ownership", code_json(target.ownership)},
            {"counts_any_garbage", target.counts_small_garbage},
            {"is_built_in", target.is_built_in},
            {"path", target.path.string()},
            {"imports", target.imports},
            {"describe_operand", code_json(target.describe_operand)},
            {"state", code_json(target.state)},
            {"keep_to_thread", code_json(target.keep_to_thread)},
            {"waste_audit", code_json(target.waste_audit)},
            {"features", code_json(target.features)},
            {"more_forms", code_json(target.more_forms)},
            {"preloads", Json::array()},
            {"setups", Json::array()}};
  for (const Code& preload : target.preloads) json["preloads"].push_back(code_json(preload));
  for (const Setup& setup : target.setups)
    json["setups"].emplace_back(code_json(setup.code))["is_own"] = setup.is_own;
  return json;
}

void require_waste_audit(const TargetFile& target) {
  if (target.waste_audit.text.empty())
    throw std::runtime_error(
        fmt::format("{}: this target has no `waste_audit`, so waste cannot be hunted on it; torch has one",
                    target.path.string()));
}

Outcome outcome_of(const Json& reply, std::vector<StatementResult> statements) {
  Outcome outcome{.is_not_python = reply.value("is_not_python", false),
                  .has_loop = reply.value("has_loop", false),
                  .seconds_of_last_run = reply.value("seconds", 0.0),
                  .scan = reply.value("graph", Json()),
                  .statements = std::move(statements),
                  .features = reply.value("features", std::vector<std::uint32_t>()),
                  .native_features = reply.value("native_features", std::vector<std::uint32_t>()),
                  .referenced = reply.value("referenced", ""),
                  .crash = reply.value("crash", ""),
                  .crash_places = reply.value("places", decltype(Outcome::crash_places)()),
                  .hung = reply.value("hung", false),
                  .assertion = reply.value("assertion", ""),
                  .last_caught = reply.value("last_caught", ""),
                  .line = reply.value("line", 0),
                  .unmeasured = reply.value("unmeasured", ""),
                  .passes = reply.value("passes", 0),
                  .saved_tensors = reply.value("saved_tensors", 0),
                  .unjudged_tensors = reply.value("unjudged_tensors", 0)};
  for (const Json& waste : reply.value("waste", Json::array()))
    outcome.waste.push_back(nlohmann::json(waste).get<Waste>());
  for (const Json& run : reply["figures"]) {
    const auto count_in = [&](const char* key) {
      return reply.contains(key) ? reply[key][outcome.runs.size()].get<std::int64_t>() : 0;
    };
    outcome.runs.push_back({run[0], run[1], run[2], run[3], run[4], run[5], run[6], run[7], run[8], run[9],
                            run[10], 1, count_in("survivors"), count_in("left")});
  }
  const std::vector compared = reply.value("comparisons", std::vector<std::int64_t>());
  for (std::size_t i = 0; i + 2 < compared.size(); i += 3)
    outcome.comparisons.push_back(
        {static_cast<std::uint32_t>(compared[i]), compared[i + 1], compared[i + 2]});
  if (reply.contains("marks")) {
    for (std::size_t i = 0; i < outcome.statements.size(); ++i)
      outcome.statements[i].flags = reply["marks"][i];
    for (const Json& error : reply["errors"]) outcome.statements[error[0].get<int>()].error = error[1];
  }
  if (reply.contains("error")) {
    outcome.line = reply["error"][0];
    outcome.error = reply["error"][1];
  }
  return outcome;
}

}  // namespace

std::int64_t Outcome::work() const {
  std::int64_t work = 0;
  for (const Remainder& run : runs) work += run.allocations;
  return work;
}

std::int64_t Outcome::calls() const {
  std::int64_t calls = 0;
  for (const Remainder& run : runs) calls += run.calls;
  return calls;
}

bool Outcome::has_survivors() const {
  return std::ranges::any_of(runs, [](const Remainder& run) { return run.left > 0 || run.descriptors > 0; });
}

TargetFile read_target_file(const RunnerOptions& options) {
  TargetFile target = read_target_file(options.target, options.device);
  if (options.hunts_waste) require_waste_audit(target);
  if (!options.sweeps) return target;
  const std::optional<std::filesystem::path>& sweep = options.hunts_waste ? target.waste_sweep : target.sweep;
  if (!sweep)
    throw std::runtime_error(fmt::format("{}: this target has no `{}sweep`", target.path.string(),
                                         options.hunts_waste ? "waste_" : ""));
  return read_target_file(*sweep, options.device);
}

Runner::Runner(const RunnerOptions& options)
    : hunts_waste(options.hunts_waste),
      target_(read_target_file(options)),
      device_(options.device),
      worker_(std::make_unique<PythonWorker>(PythonWorker::Options{
          find_python(options.python), "steps", configuration_of(target_, device_), true})) {}

Runner::~Runner() = default;

void Runner::probe() {
  Json forms = Json::array();
  for (const std::vector<Form>* list : {&target_.forms, &target_.cures}) {
    for (const Form& form : *list) {
      Json examples = Json::array();
      for (const Operand& operand : form.operands)
        examples.push_back(operand.is_integer() ? "" : samples_of({.step = Template(operand.expression)})[0]);
      forms.push_back({{"name", form.name},
                       {"examples", examples},
                       {"place", form.place},
                       {"samples", samples_of(form)},
                       {"setups", with_needs(target_, form.setups)}});
    }
  }
  const Json reply = worker_->ask({{"fresh", true}, {"seconds", kProbeSeconds}, {"forms", std::move(forms)}});
  if (reply.contains("crash")) {
    // ASan's runtime aborts when a library brings it into a process that has already started.
    const bool is_in_asan = std::ranges::any_of(reply.value("frames", Json::array()), [](const Json& frame) {
      return std::filesystem::path(frame[0].get<std::string>()).filename().string().find("asan") !=
             std::string::npos;
    });
    throw std::runtime_error(fmt::format(
        "{}: its set-up does not finish: {}{}", target_.path.string(), reply["crash"].get<std::string>(),
        is_in_asan ? "; a library that was built with ASan needs --sanitize" : ""));
  }
  auto probed = reply["forms"].begin();
  for (std::vector<Form>* list : {&target_.forms, &target_.cures}) {
    for (Form& form : *list) {
      const std::vector<int> borrowed = (*probed)["borrows"];
      form.setups.insert(form.setups.begin(), borrowed.begin(), borrowed.end());
      describe_operands(form, (*probed)["operands"]);
      form.why_skipped = (*probed++)["error"].get<std::string>();
    }
  }
  target_.has_native_code = reply["has_native_code"];
  target_.is_sanitized = reply["is_sanitized"];
  target_.import_folders = reply["import_folders"].get<std::vector<std::string>>();
  try {
    rules_ = evidence::Rules(reply["ownership"]);
  } catch (const Json::exception& error) {
    throw std::runtime_error(
        fmt::format("{}: this is no description of ownership: {}", target_.ownership.place, error.what()));
  }
  for (const Json& made : reply["more_forms"]) {
    target_.add({.name = made["name"],
                 .place = target_.more_forms.place,
                 .makes = made.value("makes", ""),
                 .is_basic = made.value("basic", false)},
                made["step"].get<std::string>(), target_.forms);
  }
  const Json& greeting = worker_->greeting();
  release_ = {reply["version"], greeting["python"], greeting["system"]};
}

void Runner::describe_operands(Form& form, const Json& descriptions) {
  const auto is_wanted = [&](std::string_view trait) {
    return !form.varied_traits || std::ranges::count(*form.varied_traits, trait) > 0;
  };
  for (std::size_t index = 0; index < descriptions.size(); ++index) {
    Operand& operand = form.operands[index];
    operand.has_variable_numbers = operand.is_integer() && is_wanted(kInteger);
    for (const auto& [trait, values] : descriptions[index].items()) {
      if (trait == kShape) {
        for (const Json& size : values) operand.example.push_back({size});
        operand.has_variable_numbers = is_wanted(trait);
      } else if (is_wanted(trait)) {
        operand.traits[trait] = values.get<std::vector<std::string>>();
      }
    }
  }
}

const Release& Runner::release() {
  if (!release_) probe();
  return *release_;
}

const TargetFile& Runner::target() {
  release();
  return target_;
}

std::string Runner::name() {
  const std::string& version = release().version;
  return fmt::format("{}{}{} ({})", target_.title, version.empty() ? "" : " ", version,
                     describe_device(device_));
}

void Runner::set_deadline(double seconds) {
  deadline_ = seconds;
  since_deadline_was_set_ = {};
}

Json Runner::ask(const Json& request) {
  before_request();
  return worker_->ask(request);
}

Outcome Runner::screen(const Step& step, const Screening& screening) {
  Instrumented code = instrument(target(), step, screening.cure);
  const bool is_varied = !trigger_of(step).empty();
  const int patience =
      is_varied ? 1 + static_cast<int>(kPatienceWithOperands * slowest_seconds_) : kHangSeconds;
  const int seconds =
      std::min({screening.seconds, patience, std::max(static_cast<int>(seconds_left()) + 1, kLeastSeconds)});
  std::vector<int> calls(hunts_waste ? 1 : kScreeningRuns, 1);
  if (has_growing_operand(step) && !hunts_waste) calls[0] = kCallsToFillACache;
  const Stopwatch stopwatch;
  Outcome outcome = outcome_of(
      ask({{"fresh", false},
           // Only in a new process is each of its sizes new to the caches.
           {"alone", has_growing_operand(step)},
           {"text", std::move(code.text)},
           {"setups", code.setups},
           {"statements", code.statements.size()},
           {"waste", hunts_waste},
           {"calls", calls},
           {"seconds_to_start", is_varied ? static_cast<int>(2 * first_seconds_.value_or(0)) + 1 : 0},
           {"traced", screening.is_traced},
           {"seconds", seconds}}),
      code.statements);
  outcome.has_growing_operand = has_growing_operand(step);
  outcome.is_too_slow = outcome.hung && is_varied;
  outcome.was_cut_short = outcome.is_too_slow || (outcome.hung && seconds < screening.seconds);
  if (!first_seconds_) first_seconds_ = stopwatch.seconds();
  if (!is_varied) slowest_seconds_ = std::max(slowest_seconds_, outcome.seconds_of_last_run);
  return outcome;
}

bool Runner::Script::has_growing_operand() const {
  static const std::regex kGrowingNumber(R"([(\[=,] ?-?\d+ \+ i[,)\]])");
  return text.find(kGrowth) != std::string::npos && std::regex_search(text, kGrowingNumber);
}

Outcome Runner::run(const Script& script) {
  constexpr std::array kScans{"", "garbage", "survivors", "holders", "overruns", "buffer", "descriptors"};
  // The first recorded run only finds out which allocations need native stacks.
  const int recorded = script.scan == Scan::None ? 0 : (script.scan == Scan::Garbage ? 2 : 4);
  const int first_recorded = script.records_midway ? script.runs / 2 : script.runs;
  std::vector<int> calls(script.runs, script.calls);
  calls.insert(calls.begin() + first_recorded, recorded, script.recorded_calls);
  const Json reply = ask({{"fresh", true},
                          {"script", script.text},
                          {"path", script.path},
                          {"device", script.is_model_loop ? device_ : ""},
                          {"calls", calls},
                          {"recorded", {first_recorded, first_recorded + recorded}},
                          {"scan", kScans[static_cast<std::size_t>(script.scan)]},
                          {"waits", script.waits_for_threads},
                          {"traced", false},
                          {"seconds", script.seconds}});
  Outcome outcome = outcome_of(reply, {});
  outcome.is_fresh = true;
  outcome.has_growing_operand = script.has_growing_operand();
  outcome.is_conclusive = reply.contains("survivors");
  std::vector<Remainder>& runs = outcome.runs;
  runs.erase(runs.begin() + std::min<std::ptrdiff_t>(first_recorded, std::ssize(runs)),
             runs.begin() + std::min<std::ptrdiff_t>(first_recorded + recorded, std::ssize(runs)));
  for (Remainder& run : runs) run.calls = script.calls;
  return outcome;
}

Outcome Runner::prove_waste(const Script& script) {
  require_waste_audit(target());
  if (is_gpu_fake())
    throw std::runtime_error("waste is proved by comparing gradients, which a fake GPU does not compute");
  return outcome_of(ask({{"fresh", true},
                         {"waste", true},
                         {"script", script.text},
                         {"path", script.path},
                         {"device", ""},
                         {"scan", ""},
                         {"traced", false},
                         {"seconds", script.seconds}}),
                    {});
}

void Runner::renew() { worker_->ask({{"renew", true}}); }

}  // namespace leakloop::steps
