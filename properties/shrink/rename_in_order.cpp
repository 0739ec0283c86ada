// Names the variables a, b, c in the order of the text, so that one finding always reads the same.
//
//     w7 = torch.rand(1)    =>    a = torch.rand(1)

#include "properties/shrink/shrinking.h"

namespace leakloop::shrinker {

void rename_in_order(Shrinking& shrinking) {
  constexpr std::string_view kLetters = "abcdefghjkmnpqrstuvwxyz";
  loop::Loop candidate = shrinking.loop();
  loop::Names classes;
  loop::for_each_statement(candidate.statements, [&](const loop::Stmt& stmt) {
    if (stmt.kind == loop::Stmt::Kind::Class) classes.insert(stmt.exprs[0].text);
  });
  std::map<std::string, std::string> names{{"ctx", "ctx"}, {candidate.statements.back().exprs[0].text, "i"}};
  std::size_t count = 0;
  for (const std::string& name : loop::bound_names(candidate)) {
    if (names.contains(name)) continue;
    const std::string suffix = count < kLetters.size() ? "" : std::to_string(count / kLetters.size());
    const std::string letter = kLetters[count++ % kLetters.size()] + suffix;
    names[name] = classes.contains(name) ? "Op_" + letter : letter;
  }
  loop::rename(candidate.statements, names);
  shrinking.accept_any(candidate);
}

}  // namespace leakloop::shrinker
