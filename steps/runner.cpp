#include "steps/runner.h"

#include <fmt/core.h>

#include "properties/targets/python_worker.h"
#include "properties/targets/torch_target.h"
#include "steps/printer.h"

namespace leakloop::steps {
namespace {

constexpr int kScreeningRuns = 8;
/// After this long, a step is taken to hang.
constexpr int kScreeningSeconds = 20;
/// A set-up may build an extension, but a campaign gives up on a worker that is silent for two minutes.
constexpr int kProbeSeconds = 100;

Json code_json(const Code& code) { return {{"text", code.text}, {"place", code.place}}; }

Json configuration_of(const TargetFile& target) {
  const Form& tensor = *std::ranges::find_if(target.forms, &Form::is_tensor);
  const std::string statement = samples_of(tensor)[0];
  Json json{{"title", target.title},
            {"extends", target.extends},
            {"folders", target.folders},
            {"common", target.common_setups},
            {"assertion", target.assertion},
            {"tensor", code_json({statement.substr(statement.find('=') + 1), tensor.place})},
            {"live_bytes", code_json(target.live_bytes)},
            {"version", code_json(target.version)},
            {"state", code_json(target.state)},
            {"features", code_json(target.features)},
            {"more_forms", code_json(target.more_forms)},
            {"preloads", Json::array()},
            {"setups", Json::array()}};
  for (const Code& preload : target.preloads) json["preloads"].push_back(code_json(preload));
  for (const Setup& setup : target.setups)
    json["setups"].emplace_back(code_json(setup.code))["is_own"] = setup.is_own;
  return json;
}

Outcome outcome_of(const Json& reply, const std::vector<int>& forms) {
  Outcome outcome{.is_not_python = reply.value("is_not_python", false),
                  .has_loop = reply.value("has_loop", false),
                  .blocks_released = reply.value("released", std::int64_t{0}),
                  .features = reply.value("features", std::vector<std::uint32_t>()),
                  .crash = reply.value("crash", ""),
                  .hung = reply.value("hung", false),
                  .assertion = reply.value("assertion", ""),
                  .line = reply.value("line", 0),
                  .unmeasured = reply.value("unmeasured", "")};
  for (const Json& run : reply["figures"]) outcome.runs.push_back({run[0], run[1], run[2], run[3], run[4]});
  for (const int form : forms) outcome.statements.push_back({form});
  if (reply.contains("marks")) {
    for (std::size_t i = 0; i < forms.size(); ++i) outcome.statements[i].flags = reply["marks"][i];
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

TargetFile read_target_file(const RunnerOptions& options) {
  TargetFile target = read_target_file(options.target, options.device);
  if (!options.sweeps) return target;
  if (!target.sweep) throw std::runtime_error(target.path.string() + ": this target has no `sweep`");
  return read_target_file(*target.sweep, options.device);
}

Runner::Runner(const RunnerOptions& options)
    : target_(read_target_file(options)),
      device_(options.device),
      worker_(std::make_unique<PythonWorker>(
          PythonWorker::Options{find_python(options.python), "steps", configuration_of(target_), true})) {}

Runner::~Runner() = default;

void Runner::probe() {
  Json forms = Json::array();
  for (const std::vector<Form>* list : {&target_.forms, &target_.cures}) {
    for (const Form& form : *list) {
      forms.push_back({{"name", form.name},
                       {"place", form.place},
                       {"samples", samples_of(form)},
                       {"setups", with_needs(target_, form.setups)}});
    }
  }
  const Json reply = worker_->ask({{"fresh", true}, {"seconds", kProbeSeconds}, {"forms", std::move(forms)}});
  if (reply.contains("crash"))
    throw std::runtime_error(fmt::format("{}: its set-up does not finish: {}", target_.path.string(),
                                         reply["crash"].get<std::string>()));
  auto reason = reply["reasons"].begin();
  for (std::vector<Form>* list : {&target_.forms, &target_.cures}) {
    for (Form& form : *list) form.why_skipped = (reason++)->get<std::string>();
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
  return fmt::format("{}{}{} ({})", target_.title, version.empty() ? "" : " ", version, device_);
}

Outcome Runner::screen(const Step& step, const Form* cure) { return run(step, cure, false); }

Outcome Runner::trace(const Step& step) { return run(step, nullptr, true); }

Outcome Runner::run(const Step& step, const Form* cure, bool is_traced) {
  Instrumented code = instrument(target(), step, cure);
  return outcome_of(worker_->ask({{"fresh", false},
                                  {"text", std::move(code.text)},
                                  {"setups", code.setups},
                                  {"statements", code.forms.size()},
                                  {"runs", kScreeningRuns},
                                  {"until_clean", true},
                                  {"traced", is_traced},
                                  {"seconds", kScreeningSeconds}}),
                    code.forms);
}

Outcome Runner::run(const Script& script) {
  return outcome_of(worker_->ask({{"fresh", true},
                                  {"script", script.text},
                                  {"path", script.path},
                                  {"runs", script.runs},
                                  {"until_clean", script.until_clean},
                                  {"traced", false},
                                  {"seconds", script.seconds}}),
                    {});
}

void Runner::renew() { worker_->ask({{"renew", true}}); }

}  // namespace leakloop::steps
