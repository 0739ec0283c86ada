#include "properties/targets/python_worker.h"

#include <fmt/core.h>

#include "properties/targets/native_frames.h"
#include "properties/targets/torch_target.h"

namespace leakloop {
namespace {

/// LD_PRELOAD splits at spaces and colons, so the library is reached through a link with a plain name.
constexpr const char* kPreloadLink = "./preload.so";

std::filesystem::path preload_library() { return shared_data() / "../../lib/leakloop/preload.so"; }

Json reply_from(const std::string& line) {
  Json reply = Json::parse(line);
  if (reply.contains("refusal")) throw std::runtime_error(reply["refusal"].get<std::string>());
  if (reply.contains("failure"))
    throw std::runtime_error("the Python worker has failed:\n" + reply["failure"].get<std::string>());
  if (reply.contains("frames")) {
    std::vector<NativeFrame> frames;
    for (const Json& frame : reply["frames"]) frames.push_back({frame[0], frame[1], frame[2]});
    reply["crash"] = with_native_place(reply["crash"], frames);
  }
  return reply;
}

}  // namespace

PythonWorker::PythonWorker(Options options) : options_(std::move(options)) {
  if (options_.counts_heap && !std::filesystem::exists(preload_library()))
    throw std::runtime_error(preload_library().lexically_normal().string() +
                             " is missing; install leakloop again");
  std::filesystem::create_symlink(preload_library(), folder_.path() / kPreloadLink);
  start();
}

void PythonWorker::start() {
  replies_ = {};
  greeting_.reset();
  std::map<std::string, std::string> environment{{"OMP_NUM_THREADS", "1"},
                                                 {"TMPDIR", std::filesystem::absolute(folder_.path())}};
  if (std::filesystem::exists(preload_library())) environment["LEAKLOOP_PRELOAD"] = preload_library();
  if (options_.counts_heap)
    environment.insert({{"LD_PRELOAD", kPreloadLink},
                        {"PYTHONMALLOC", "malloc"},
                        {"PYTHONHASHSEED", "0"},
                        {"OPENBLAS_NUM_THREADS", "1"}});
  process_.emplace(Process::Command{
      {options_.python, python_entry(), "worker", options_.service}, environment, folder_.path()});
  if (options_.configuration) process_->send(dump(*options_.configuration) + "\n");
}

const Json& PythonWorker::greeting() {
  if (greeting_) return *greeting_;
  const std::optional<std::string> line = replies_.wait_for_line(process_->events());
  if (!line) throw ended();
  return greeting_.emplace(reply_from(*line));
}

Json PythonWorker::ask(const Json& request) {
  // A worker that is killed from outside is no fault of the request's, so a new one is asked once more.
  for (bool is_retry = false;; is_retry = true) {
    greeting();
    process_->send(dump(request) + "\n");
    if (const std::optional<std::string> line = replies_.wait_for_line(process_->events()))
      return reply_from(*line);
    process_->wait();
    if (is_retry || !process_->was_killed()) throw ended();
    start();
  }
}

std::runtime_error PythonWorker::ended() const {
  return std::runtime_error("the Python worker has ended. Its output was:\n" + process_->log());
}

}  // namespace leakloop
