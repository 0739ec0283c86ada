#include "fuzz/mutator.h"
#include "properties/generate/generator.h"
#include "properties/loop/edit.h"
#include "properties/loop/parser.h"

namespace leakloop::fuzz {
namespace {

using generate::Variable;
using loop::Loop;

/// New names for the donor's variables: one of the host's where that fits, else one that is free.
std::map<std::string, std::string> join_names(Loop& host, const loop::Place& place, Loop& donor,
                                              generate::Random& random) {
  const std::vector<std::string> taken = loop::bound_names(host);
  std::map<std::string, std::string> names;
  int next = 0;
  for (const std::string& name : loop::bound_names(donor)) {
    std::string& fresh = names[name];
    while (fresh.empty() || std::ranges::count(taken, fresh) > 0) fresh = "v" + std::to_string(next++);
  }
  names[donor.statements.back().exprs[0].text] = host.statements.back().exprs[0].text;

  const std::vector<Variable> offered = generate::scope_at(host, place);
  for (const Variable& wanted : generate::scope_at(donor, {&donor.body(), donor.body().size()})) {
    for (const Variable& variable : offered) {
      if (variable.kind == wanted.kind && variable.shape == wanted.shape && random.percent(50))
        names[wanted.name] = variable.name;
    }
  }
  return names;
}

}  // namespace

std::string cross_over(std::string_view text, std::string_view donor_text, std::size_t max_size,
                       std::uint64_t seed) {
  generate::Random random(seed);
  try {
    Loop host = loop::parse(text);
    Loop donor = loop::parse(donor_text);
    const loop::Place place{&host.body(), random.below(host.body().size() + 1)};
    const std::vector<std::string> host_names = loop::bound_names(host);
    loop::rename(donor.statements, join_names(host, place, donor, random));

    const loop::Block& body = donor.body();
    const auto first =
        body.begin() + static_cast<std::ptrdiff_t>(random.percent(50) ? 0 : random.below(body.size()));
    loop::Block spliced(first, first + std::min<std::ptrdiff_t>(random.between(1, 5), body.end() - first));
    place.block->insert(place.iterator(), spliced.begin(), spliced.end());

    // Of the donor's set-up, only what the spliced statements need, and the host does not have.
    loop::Block set_up;
    for (auto stmt = donor.statements.rbegin() + 1; stmt != donor.statements.rend(); ++stmt) {
      loop::Names bound;
      loop::add_bound_names(*stmt, bound);
      const bool needed = std::ranges::any_of(bound, [&](const std::string& name) {
        return std::ranges::count(host_names, name) == 0 &&
               std::ranges::any_of(spliced,
                                   [&](const loop::Stmt& user) { return loop::mentions(user, name); });
      });
      if (!needed) continue;
      set_up.insert(set_up.begin(), *stmt);
      spliced.push_back(*stmt);
    }
    host.statements.insert(host.statements.end() - 1, set_up.begin(), set_up.end());
    return finish_mutant(std::move(host), max_size, random);
  } catch (const loop::Refusal&) {
    return "";
  }
}

}  // namespace leakloop::fuzz
