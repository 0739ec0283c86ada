// Crossover: a few statements of one loop go into another.

#include "fuzz/mutations/mutations.h"
#include "properties/loop/edit.h"

namespace leakloop::fuzz {
namespace {

using generate::Variable;

/// New names for the donor's variables: one of the host's where that fits, else one that is free.
std::map<std::string, std::string> join_names(Mutant& host, const loop::Place& place, Mutant& donor) {
  const std::vector<std::string> taken = loop::bound_names(host.loop);
  std::map<std::string, std::string> names;
  int next = 0;
  for (const std::string& name : loop::bound_names(donor.loop)) {
    std::string& fresh = names[name];
    while (fresh.empty() || std::ranges::count(taken, fresh) > 0) fresh = "v" + std::to_string(next++);
  }
  names[donor.loop.statements.back().exprs[0].text] = host.loop.statements.back().exprs[0].text;

  const std::vector<Variable> offered = generate::scope_at(host.loop, place, host.survey);
  for (const Variable& wanted :
       generate::scope_at(donor.loop, {&donor.loop.body(), donor.loop.body().size()}, donor.survey)) {
    for (const Variable& variable : offered) {
      if (variable.kind == wanted.kind && variable.shape == wanted.shape && host.random.percent(50))
        names[wanted.name] = variable.name;
    }
  }
  return names;
}

}  // namespace

void splice(Mutant& host, Mutant& donor) {
  const loop::Place place{&host.loop.body(), host.random.below(host.loop.body().size() + 1)};
  const std::vector<std::string> host_names = loop::bound_names(host.loop);
  loop::rename(donor.loop.statements, join_names(host, place, donor));

  const loop::Block& body = donor.loop.body();
  const auto first = body.begin() + static_cast<std::ptrdiff_t>(
                                        host.random.percent(50) ? 0 : host.random.below(body.size()));
  loop::Block spliced(first, first + std::min<std::ptrdiff_t>(host.random.between(1, 5), body.end() - first));
  place.block->insert(place.iterator(), spliced.begin(), spliced.end());

  // Of the donor's set-up, only what the spliced statements need, and the host does not have.
  loop::Block set_up;
  for (auto stmt = donor.loop.statements.rbegin() + 1; stmt != donor.loop.statements.rend(); ++stmt) {
    loop::Names bound;
    loop::add_bound_names(*stmt, bound);
    const bool needed = std::ranges::any_of(bound, [&](const std::string& name) {
      return std::ranges::count(host_names, name) == 0 &&
             std::ranges::any_of(spliced, [&](const loop::Stmt& user) { return loop::mentions(user, name); });
    });
    if (!needed) continue;
    set_up.insert(set_up.begin(), *stmt);
    spliced.push_back(*stmt);
  }
  host.loop.statements.insert(host.loop.statements.end() - 1, set_up.begin(), set_up.end());
}

}  // namespace leakloop::fuzz
