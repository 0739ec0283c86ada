#include "properties/model/state_proof.h"

#include "properties/loop/library/library.h"

namespace leakloop::model {
namespace {

using loop::mix;
using loop::Type;
using loop::Value;

/// Each round can find one more value that is computed from a doubted one.
constexpr int kMaxRoundsInVain = 16;

/// Finds the plain values that the carried variables reach. A path includes how many links each holder has,
/// so no path through a container recurs if that changes its length.
class PlainValues final : public loop::HoldVisitor {
 public:
  explicit PlainValues(loop::Interpreter& interpreter) : mark_(interpreter.heap().fresh_marks()) {
    auto& variables = interpreter.variables().fields;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      path_ = mix(~std::uint64_t{0}, i);
      if (interpreter.is_carried(i)) (*this)("", variables[i].second.value);
    }
    for (std::size_t next = 0; next < queue_.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      const std::size_t first_object = queue_.size();
      const std::size_t first_value = found.size();
      path_ = queue_[next].first;
      queue_[next].second->visit(*this);
      path_ =
          mix(path_, 2);  // Otherwise it would equal the last link's path, and `mix` would cancel the two.
      for (auto& [path, object] : std::span(queue_).subspan(first_object)) path = mix(path, path_);
      for (auto& [path, value] : std::span(found).subspan(first_value)) path = mix(path, path_);
    }
  }

  std::vector<std::pair<std::uint64_t, Value*>> found;

 private:
  void see(std::string_view /*role*/, loop::Hold& hold, const loop::Stamp* /*made*/) override {
    path_ = mix(path_, 1);
    if (std::exchange(hold.object()->mark, mark_) != mark_) queue_.emplace_back(path_, hold.object());
  }
  void see_plain(Value& value, const loop::Stamp* /*made*/) override {
    found.emplace_back(path_ = mix(path_, 1), &value);
  }

  std::uint64_t mark_;
  std::uint64_t path_ = 0;
  std::vector<std::pair<std::uint64_t, loop::Object*>> queue_;
};

/// What a decision can see of a value, besides its type.
std::uint64_t decisive_part(const Value& value) {
  if (value.is(Type::String)) return std::hash<std::string>()(*value.literal);
  if (value.is(Type::Builtin)) return std::hash<std::string>()(value.builtin->name);
  return value.is_integer() || value.is(Type::DType) ? value.integer : 0;
}

}  // namespace

StateProof::StateProof(loop::Interpreter& interpreter) : interpreter_(interpreter) {
  interpreter.doubts().trust_all_sites();
  interpreter.doubts().take_decided();
}

StateProof::Track StateProof::follow(const Track& before, const Value& value) const {
  using enum Track::Standing;
  Track track{value.type, decisive_part(value), decisive_part(value) - before.last, Regular};
  const bool can_repeat = before.type == value.type && (track.rise == 0 || value.is(Type::Int));
  const bool breaks_course = before.standing == Regular && (value.hold || track.rise != before.rise);
  if (!can_repeat || breaks_course || before.standing == Irregular) track.standing = Irregular;
  if (!has_ever_decided_) track.standing = New;
  return track;
}

StateProof::Result StateProof::observe(int period) {
  using enum Track::Standing;
  loop::Doubts& doubts = interpreter_.doubts();
  const bool has_decided = doubts.take_decided();
  has_ever_decided_ |= has_decided;
  const bool has_new_sites = doubts.doubt_nonlinear_sites(period);

  std::unordered_map<std::uint64_t, Track> tracks;
  auto lost = std::ranges::count(tracks_, Regular, [](const auto& entry) { return entry.second.standing; });
  for (const auto& [path, value] : PlainValues(interpreter_).found) {
    const auto before = tracks_.find(path);
    const Track track =
        before != tracks_.end() ? follow(before->second, *value) : Track{value->type, decisive_part(*value)};
    lost -=
        before != tracks_.end() && before->second.standing == Regular && track.standing == Regular ? 1 : 0;
    value->hold = track.standing == Regular ? loop::Hold() : doubts.mark();
    tracks.emplace(path, track);
  }
  tracks_ = std::move(tracks);

  // The marks that the first round has set take a period to show anything.
  const bool is_tested = ++rounds_ > 1 || tracks_.empty();
  if (is_tested && !has_decided && !has_new_sites && lost == 0) return Result::Holds;
  return ++rounds_in_vain_ > kMaxRoundsInVain ? Result::Failed : Result::Pending;
}

}  // namespace leakloop::model
