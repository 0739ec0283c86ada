#include "fuzz/campaign/recheck.h"

namespace leakloop::fuzz {

Recheck::Recheck(const Hunt& hunt)
    : command_(fuzzer_command(kSanitizedFuzzer,
                              {.target = hunt.target, .role = Hunt::Role::Recheck, .goal = hunt.goal},
                              folder_.path())) {}

void Recheck::add(const KeptLoop& kept) {
  kept.adds_edges ? with_new_edges_.push_back(kept.loop) : others_.push_back(kept.loop);
}

void Recheck::advance(double allowed_seconds) {
  if (is_busy() || seconds_taken_ >= allowed_seconds) return;
  if (!with_new_edges_.empty()) {
    send(std::move(with_new_edges_.front()));
    with_new_edges_.pop_front();
  } else if (!others_.empty()) {
    send(std::move(others_.back()));
    others_.pop_back();
  }
}

void Recheck::send(std::string loop) {
  running_for_ = {};
  if (!process_) process_.emplace(command_);
  process_->send(encode_loop(running_.emplace(std::move(loop))));
}

std::optional<Recheck::Crash> Recheck::receive() {
  const bool has_answered = LineReader().wait_for_line(events()).has_value();
  seconds_taken_ += running_for_.seconds();
  Crash crash{*std::exchange(running_, std::nullopt)};
  if (has_answered) {
    ++checked_;
    return std::nullopt;
  }
  process_->wait();
  const bool was_killed = process_->was_killed();
  crash.log = process_->log();
  process_.reset();
  if (!was_killed) return crash;
  with_new_edges_.push_back(std::move(crash.loop));
  return std::nullopt;
}

std::optional<Recheck::Crash> Recheck::finish() {
  const Finally end([&] {
    process_.reset();
    running_.reset();
  });
  if (!process_ || is_busy()) return std::nullopt;
  process_->close_input();
  if (process_->wait() || process_->was_killed()) return std::nullopt;
  return Crash{"", process_->log()};
}

std::optional<Recheck::Crash> Recheck::run_alone(const Hunt& hunt, const std::string& loop) {
  Recheck alone(hunt);
  alone.send(loop);
  return alone.receive();
}

}  // namespace leakloop::fuzz
