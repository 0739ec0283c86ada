// Puts the contents of a block in its place, and moves the set-up into a loop that does nothing.
//
//     if i % 2 == 0:
//         x = w.exp()    =>    x = w.exp()

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {

void unwrap_blocks(Shrinking& shrinking) {
  for (const auto part : {&loop::Stmt::body, &loop::Stmt::orelse}) {
    shrinking.edit_statements([part](loop::Loop&, const loop::Place& place) {
      if (((*place).*part).empty() || place->kind == loop::Stmt::Kind::Class) return false;
      place.replace(std::move((*place).*part));
      return true;
    });
  }
  loop::Loop candidate = shrinking.loop();
  loop::Block& file = candidate.statements;
  if (file.size() < 2 || candidate.body() != loop::Block(1) || file[file.size() - 2].is_import()) return;
  candidate.body() = {file[file.size() - 2]};
  file.erase(file.end() - 2);
  shrinking.attempt(std::move(candidate));
}

}  // namespace leakloop::shrinker
