// Drops statements, with those that depend on them: long stretches first, then each by itself.
//
//     x = w.exp()
//     y = w.sin()    =>    x = w.exp()
//     y.sum()

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {
namespace {

void drop_stretches(Shrinking& shrinking, std::size_t length) {
  for (std::size_t end = std::numeric_limits<std::size_t>::max(); end > 0; end -= std::min(end, length)) {
    loop::Loop candidate = shrinking.loop();
    const std::vector<loop::Place> places = loop::places(candidate);
    end = std::min(end, places.size());
    // Backwards, so that the places still to come stay valid.
    for (std::size_t i = end; i > 0 && i + length > end; --i) places[i - 1].replace({});
    shrinking.attempt(std::move(candidate));
  }
}

}  // namespace

void drop_statements(Shrinking& shrinking) {
  for (std::size_t length = loop::count_statements(shrinking.loop()) / 2; length > 1; length /= 2) {
    drop_stretches(shrinking, length);
  }
  drop_stretches(shrinking, 1);
  // `x = f()` => `f()`
  shrinking.edit_statements([](loop::Loop&, const loop::Place& place) {
    if (place->kind != loop::Stmt::Kind::Assign && place->kind != loop::Stmt::Kind::Update) return false;
    *place = {.kind = loop::Stmt::Kind::Expression, .exprs = {place->exprs.back()}};
    return true;
  });
}

}  // namespace leakloop::shrinker
