#pragma once

#include <unordered_map>

#include "properties/loop/interpreter.h"

namespace leakloop::model {

/// Proves that the plain values which a loop carries, such as its integers and flags, can never change one of
/// its decisions. See Note [Doubts].
///
/// At first every carried value is doubted, which is enough if none decides anything. Otherwise each is taken
/// to go on changing as it did in the last period, until it is seen not to, or to be computed from a doubted
/// one.
class StateProof {
 public:
  enum class Result : std::uint8_t { Holds, Pending, Failed };

  explicit StateProof(loop::Interpreter& interpreter);

  /// Call this once a period, for as long as the gaps repeat.
  Result observe(int period);
  /// How many plain values the loop carried when it was last observed.
  std::int64_t size() const { return std::ssize(tracks_); }

 private:
  /// The history of the value in one place.
  struct Track {
    enum class Standing : std::uint8_t { New, Regular, Irregular };
    loop::Type type;
    std::uint64_t last;
    std::uint64_t rise = 0;
    Standing standing = Standing::New;
  };

  Track follow(const Track& before, const loop::Value& value) const;

  loop::Interpreter& interpreter_;
  std::unordered_map<std::uint64_t, Track> tracks_;  ///< by a hash of the path to the place
  int rounds_ = 0;
  int rounds_in_vain_ = 0;
  bool has_ever_decided_ = false;
};

}  // namespace leakloop::model
