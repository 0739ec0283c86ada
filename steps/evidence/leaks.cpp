#include "steps/evidence/leaks.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "properties/trace/cause.h"
#include "steps/evidence/roots.h"

namespace leakloop::steps::evidence {
namespace {

constexpr const char* kLostReference = "a lost reference";
constexpr const char* kUntracedCycle = "through a cycle that could not be traced";

/// "['key']" in a dict of attributes is ".key".
std::string as_attribute(const std::string& label) {
  return label.starts_with("['") ? "." + label.substr(2, label.size() - 4) : label;
}

bool is_cudas(const std::string& resource) { return resource.starts_with("cuda_"); }

std::string short_name(const std::string& qualified) { return qualified.substr(qualified.rfind('.') + 1); }

/// A compiler notes each compilation in dozens of tables, which are one cause for whoever calls it. This
/// gives the target's name for such a package, if the leak lies in one.
std::string package_of(const Leak& leak, const Rules& rules) {
  const std::string& place = leak.site.innermost.empty() ? leak.evidence.holder : leak.site.innermost;
  const auto found = std::ranges::find_if(
      rules.packages, [&](const std::string& each) { return place.starts_with(each + "."); });
  return found != rules.packages.end() ? *found : "";
}

bool is_in_registry(const Leak& leak, const Rules& rules) {
  const std::vector<std::string>& chain = leak.evidence.chain;
  return leak.evidence.ownership == Ownership::Held &&
         std::ranges::any_of(rules.registries,
                             [&](const std::string& each) { return chain[0].starts_with(each); });
}

class Describer {
 public:
  Describer(const Json& scan, const Rules& rules, Symbols& symbols)
      : blocks_(scan["blocks"]), rules_(rules), graph_(blocks_, rules), stacks_(scan, rules, symbols) {}

  const Graph& graph() const { return graph_; }

  Leak describe(const Root& root) {
    Leak leak{{root.ownership}};
    if (root.ownership == Ownership::Held) {
      describe_holder(root, leak);
    } else if (!root.cycle.empty()) {
      describe_cycle(root, leak);
    } else {
      describe_unheld(root, leak);
    }
    // pybind11 notes each live instance without owning it, so nothing that can be seen owns that instance.
    const std::vector<Edge>& edges = graph_[root.vertex].edges;
    const auto noted =
        std::ranges::find_if(edges, [&](const Edge& edge) { return graph_[edge.to].is_counted; });
    if (leak.evidence.holder.find("__pybind11_internals") != std::string::npos && noted != edges.end())
      return describe({Ownership::Lost, noted->to});
    return leak;
  }

  Leak describe_descriptor(int call) const {
    return {
        {Ownership::Lost, {"a file descriptor"}, stacks_.python_frames(call), "", advice_for("descriptors")},
        stacks_.site_of(call),
        "an open descriptor"};
  }

  /// The last such block is shown, because it has native frames.
  std::vector<Leak> describe_overrun() {
    const auto block = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                    [](const Json& each) { return each.contains("is_overrun"); });
    if (block == blocks_.rend()) return {};
    const int call = (*block)["call"];
    Leak leak{{Ownership::None,
               {fmt::format("a block of {} B", (*block)["size"].get<std::int64_t>())},
               stacks_.native_frames(*block),
               "",
               advice_for("overrun")}};
    // What the framework allocates for Python, such as an op's input, says nothing of who has overrun it.
    leak.is_vague = !stacks_.has_own_frame(*block);
    leak.site = {stacks_.native_site(leak.evidence.stack)};
    std::ranges::copy(stacks_.python_frames(call), std::back_inserter(leak.evidence.stack));
    return {leak};
  }

  /// Unwinding is costly to name, so this is done only for the root that is shown.
  void add_native_frames(const Root& root, Leak& leak) {
    if (leak.evidence.ownership == Ownership::Lost ||
        (root.ownership == Ownership::Held && kept_by(root) != 0))
      return;
    // The way into a linked container may lead to a block of the first recorded run, which has no frames.
    const Json& block = block_of(root.cycle.empty() ? root.vertex : closer_of(root));
    const auto twin = std::ranges::find_if(blocks_, [&](const Json& each) {
      return each.contains("frames") && each["size"] == block["size"] &&
             stacks_.python_frames(each["call"]) == stacks_.python_frames(block["call"]);
    });
    const std::vector<Frame> frames =
        stacks_.native_frames(block.contains("frames") || twin == blocks_.end() ? block : *twin);
    leak.evidence.stack.insert(leak.evidence.stack.begin(), frames.begin(), frames.end());
  }

 private:
  const Json& block_of(int vertex) const { return blocks_[graph_[vertex].blocks[0]]; }
  int call_of(int vertex) const { return block_of(vertex)["call"]; }
  int kept_by(const Root& root) const { return blocks_[root.held_block]["kept_by"]; }
  bool is_newer(int vertex, int other) const { return graph_[vertex].blocks[0] > graph_[other].blocks[0]; }

  std::string name_of(int vertex) const {
    const Vertex& each = graph_[vertex];
    if (each.kind == "raw") {
      const std::string resource = block_of(vertex).value("resource", "block");
      const auto size = block_of(vertex)["size"].get<std::int64_t>();
      if (is_cudas(resource)) return fmt::format(fmt::runtime(text_of_cause(resource, "thing")), size);
      return fmt::format("a {} of {} B", resource, size);
    }
    if (each.role == kTensorRole && each.name.ends_with("Impl")) return "Tensor";
    return each.kind == "class" ? "class " + each.name : each.name;
  }

  /// The newest object of a cycle has closed it, or was made by the code that has. The nodes and tensors on
  /// the way come from any op, so they count only if there is nothing else.
  int closer_of(const Root& root) const {
    return std::ranges::max(root.cycle, {},
                            [&](const Root::Hop& hop) {
                              const Vertex& target = graph_[hop.edge->to];
                              return std::tuple(target.role.empty(),
                                                target.role.empty() || is_newer(hop.edge->to, hop.from),
                                                target.blocks[0]);
                            })
        .edge->to;
  }

  /// A link leads from one object to the next that is no mere container.
  void describe_cycle(const Root& root, Leak& leak) const {
    std::set<std::string> usual, unusual, in_python;
    std::string last_in_python;
    std::vector<std::string>& chain = leak.evidence.chain;
    for (auto hop = root.cycle.begin(); hop != root.cycle.end();) {
      const Root::Hop first = *hop;
      const Vertex& from = graph_[first.from];
      std::string label;
      do {
        if (label.empty()) label = hop->edge->label;
        if (label == "." && hop->edge->label.starts_with('[')) label = as_attribute(hop->edge->label);
        ++hop;
      } while (hop != root.cycle.end() && graph_[hop->from].kind == "container");
      if (label == ".") label.clear();
      const Rules::Link* link = rules_.link(
          from.role, first.edge->is_from_python ? std::string(kAttributeRole) : graph_[first.edge->to].role);
      if (link != nullptr && !first.edge->is_from_python) {
        const std::string& to_newer = stacks_.has_raised(call_of(first.edge->to)) && !link->if_raised.empty()
                                          ? link->if_raised
                                          : link->to_newer;
        (link->is_usual ? usual : unusual)
            .insert(is_newer(first.edge->to, first.from) ? to_newer : link->to_older);
        chain.push_back(name_of(first.from) + link->field);
      } else if (link != nullptr && label.starts_with('.')) {
        unusual.insert(link->field + label);
        chain.push_back(fmt::format("{}{} of {}", link->field, label, name_of(first.from)));
      } else {
        if (from.kind == "native" && from.role.empty()) unusual.insert(from.name);
        if (const std::string part = python_part(first.from, label); !part.empty())
          in_python.insert(last_in_python = part);
        chain.push_back(name_of(first.from) + label);
      }
    }
    // A traceback is a list with an entry for each frame.
    const auto are_tracebacks = [](const std::string& one, const std::string& next) {
      return one == "traceback" && next == one;
    };
    chain.erase(std::unique(chain.begin(), chain.end(), are_tracebacks), chain.end());
    chain.push_back("back to " + name_of(root.vertex));
    // Python's way back to a tensor varies with the step, but not where it ends.
    if (graph_[root.vertex].role == kTensorRole && !in_python.empty()) in_python = {last_in_python};
    unusual.insert(in_python.begin(), in_python.end());
    unusual.erase("");
    usual.erase("");
    // A usual link may be a mere consequence of another, so only the first by name counts.
    const std::set<std::string> named =
        !unusual.empty() ? unusual : std::set{usual.empty() ? name_of(root.vertex) : *usual.begin()};
    leak.owner = fmt::format("through {}", fmt::join(named, " and "));
    leak.evidence.advice = advice_for("cycle");

    const int closer = closer_of(root), closing = call_of(closer);
    leak.site = stacks_.site_of(closing);
    // Any function of the framework may meet one of its rules, or make the native holder of a Python hook.
    const bool is_by_any_op = unusual.empty() || (graph_[closer].kind == "native" && !in_python.empty());
    if (is_by_any_op && leak.site.innermost != leak.site.own) leak.site.innermost.clear();
    if (std::ranges::any_of(rules_.blameless, [&](const std::string& name) { return named.contains(name); }))
      leak.site = {};
    // The closing function may have made a tensor of the cycle later, whose line says more.
    int shown = closing;
    for (const Root::Hop& hop : root.cycle) {
      if (const int call = stacks_.within_site_of(call_of(hop.from), closing); call > shown) shown = call;
    }
    leak.evidence.stack = stacks_.python_frames(shown);
  }

  /// The class of an instance is left out, because one cause often has several.
  std::string python_part(int vertex, const std::string& label) const {
    const Vertex& from = graph_[vertex];
    if (from.kind == "class") return "a class";
    if (from.kind == "frame" || from.name == "traceback") return from.kind == "frame" ? from.name : "";
    // The names of a script's own functions say nothing.
    if (from.kind == "function")
      return stacks_.site_of(call_of(vertex)).innermost.empty() ? "a closure" : "the closure " + from.name;
    return from.kind == "container" ? "a " + from.name : (label.starts_with('.') ? label : "");
  }

  void describe_holder(const Root& root, Leak& leak) {
    const Json& path = blocks_[root.held_block]["holder"];
    std::vector<std::string>& chain = leak.evidence.chain;
    std::string holder;  // the last name on the path
    bool is_in_attributes = false;
    int native_hops = 0;
    for (const Json& step : path) {
      if (step.contains("is_leaked")) break;
      const std::string kind = step.value("kind", "");
      std::string label = step.value("label", "");
      if (std::exchange(is_in_attributes, label == ".")) label = as_attribute(label);
      if (label == ".") label.clear();
      leak.capacity = std::max(leak.capacity, step.value("capacity", std::int64_t{0}));
      if (step.contains("static")) {
        holder = chain.emplace_back(stacks_.static_name(step));
      } else if (step.contains("classes")) {
        holder = chain.emplace_back(class_name(step));
        native_hops = 0;
      } else if (kind.empty()) {
        ++native_hops;
      } else if (kind != "container" || chain.empty()) {
        // An object without a named field is known by the name that leads to it.
        if (kind == "module") chain.clear();
        chain.push_back(step["name"].get<std::string>() + label);
        if (!label.empty() || is_in_attributes || holder.empty()) holder = chain.back();
      } else if (label.starts_with('.') || label.starts_with(' ')) {
        holder = chain.back() += label;
      } else {
        chain.push_back(step["name"]);
      }
    }
    chain.erase(std::unique(chain.begin(), chain.end()), chain.end());  // A linked list is named once.
    chain.push_back(name_of(root.vertex));
    const int keeper = kept_by(root);
    leak.evidence.stack = stacks_.python_frames(keeper != 0 ? keeper : call_of(root.vertex));
    leak.evidence.holder = holder;
    leak.site = stacks_.site_of(keeper);
    leak.is_vague = holder.starts_with(kUnnamedStatic);
    leak.is_in_own_code = stacks_.is_own(path[0]);
    // Several modules may import one list, and any of them may be found first.
    const bool is_global = holder == chain.front() && path[0].value("kind", "") == "module";
    // A field of a framework's class is a cause, whichever of its functions adds to it.
    if (!is_global && leak.site.innermost != leak.site.own && package_of(leak, rules_).empty())
      leak.site.innermost.clear();
    leak.owner = "held by " + (is_global && !leak.site.innermost.empty() ? short_name(holder) : holder);
    if (path.back().contains("object") || keeper != 0)
      leak.evidence.advice = advice_for("python_objects", holder);
    // A long way through bare memory may begin anywhere, so the allocating function says more.
    if (const std::string site = stacks_.native_site(stacks_.native_frames(block_of(root.vertex)));
        native_hops > kMaxNativeHops && !site.empty()) {
      leak.site = {site};
      leak.owner = "held by native code";
      leak.is_vague = false;
    } else if (is_in_registry(leak, rules_) && !site.empty()) {
      leak.site = {site};
    }
  }

  void describe_unheld(const Root& root, Leak& leak) {
    const Vertex& vertex = graph_[root.vertex];
    leak.evidence.stack = stacks_.native_frames(block_of(root.vertex));
    const std::string native = stacks_.native_site(leak.evidence.stack);
    std::ranges::copy(stacks_.python_frames(call_of(root.vertex)), std::back_inserter(leak.evidence.stack));
    // Where a counted object was made says nothing of who has failed to release it.
    leak.is_vague = vertex.is_counted;
    leak.is_in_own_code =
        block_of(root.vertex).contains("object") || stacks_.is_allocated_by_own_code(block_of(root.vertex));
    if (root.ownership == Ownership::Cycle) {
      leak.evidence.stack.erase(
          leak.evidence.stack.begin(),
          std::ranges::find_if(leak.evidence.stack, [](const Frame& frame) { return frame.line > 0; }));
      leak.owner = kUntracedCycle;
      return;
    }
    leak.evidence.chain = {name_of(root.vertex)};
    leak.evidence.advice = advice_for(vertex.is_counted ? "lost_reference" : "lost_block");
    leak.owner = vertex.is_counted ? kLostReference : "lost";
    if (const std::string resource = block_of(root.vertex).value("resource", ""); is_cudas(resource)) {
      leak.evidence.advice = advice_for(resource);
      leak.owner = "lost " + text_of_cause(resource, "stored");
    }
    if (!leak.is_vague) leak.site = native.empty() ? stacks_.site_of(call_of(root.vertex)) : Site{native};
    // In a library without symbols, only the forms tell one leak from another.
    leak.is_vague |= leak.site.innermost.empty();
  }

  static constexpr int kMaxNativeHops = 3;

  const Json& blocks_;
  const Rules& rules_;
  Graph graph_;
  Stacks stacks_;
};

void merge_into_package(Leak& leak, Remains remains, const Rules& rules) {
  const std::string package = package_of(leak, rules);
  if (package.empty() || (leak.keeps_tensor && remains < Remains::Garbage)) return;
  leak.site.innermost = package;
  leak.owner =
      leak.evidence.ownership == Ownership::Cycle ? "through its own objects" : "held by its own records";
}

void advise(Leak& leak, const Rules& rules) {
  std::vector<std::pair<std::string, std::string>> usual = rules.advice;
  usual.insert(usual.end(), {{"the frame of", "cycle_through_exception"},
                             {"a class", "cycle_through_class"},
                             {"closure", "cycle_through_function"}});
  const auto found = std::ranges::find_if(
      usual, [&](const auto& each) { return leak.owner.find(each.first) != std::string::npos; });
  if (found != usual.end() && leak.evidence.ownership == Ownership::Cycle)
    leak.evidence.advice = advice_for(found->second);
}

}  // namespace

Leak lost_reference_to(const std::string& object) {
  return {.evidence = {Ownership::Lost, {"a reference to " + object}, {}, "", advice_for("lost_reference")},
          .owner = fmt::format("{} to {}", kLostReference, object),
          .is_vague = true};
}

std::vector<Leak> find_leaks(const Json& scan, Remains remains, const Rules& rules, Symbols& symbols) {
  Describer describer(scan, rules, symbols);
  if (remains == Remains::Descriptors) return {describer.describe_descriptor(scan["opened_by"])};
  if (remains == Remains::Overruns) return describer.describe_overrun();
  const Json& blocks = scan["blocks"];
  std::vector<Root> roots = find_roots(describer.graph(), blocks);
  if (remains >= Remains::Garbage) {
    std::erase_if(roots, [&](const Root& root) {
      return root.ownership != Ownership::Cycle ||
             std::ranges::none_of(describer.graph()[root.vertex].blocks,
                                  [&](int block) { return blocks[block]["is_collected"].get<bool>(); });
    });
    if (remains == Remains::TensorGarbage && std::ranges::any_of(roots, &Root::keeps_tensor))
      std::erase_if(roots, [](const Root& root) { return !root.keeps_tensor; });
  }

  struct Group {
    Leak leak;
    const Root* root;
    std::uint32_t runs = 0;
  };
  std::vector<Group> groups;
  // The first recorded run is no witness, because following the calls makes Python allocate.
  std::uint32_t recorded = 0;
  for (const Root& root : roots) recorded |= root.runs;
  const std::uint32_t witnesses = ~(recorded & -recorded);
  // The latest root of a group is shown, because it has native frames. Of a buffer, the largest is.
  std::ranges::sort(roots, std::greater(), [&](const Root& root) {
    return std::tuple(remains == Remains::Buffer ? root.bytes : 0, (root.runs & witnesses) != 0,
                      describer.graph()[root.vertex].kind != "raw", std::bit_width(root.runs), root.bytes,
                      root.vertex);
  });
  for (const Root& root : roots) {
    Leak leak = describer.describe(root);
    leak.keeps_tensor = root.keeps_tensor;
    merge_into_package(leak, remains, rules);
    const auto same = std::ranges::find_if(groups, [&](const Group& each) {
      return each.leak.owner == leak.owner && each.leak.site.innermost == leak.site.innermost;
    });
    Group& group = same != groups.end() ? *same : groups.emplace_back(Group{std::move(leak), &root});
    group.leak.bytes += root.bytes;
    group.runs |= root.runs;
  }
  std::ranges::sort(groups, std::greater(),
                    [](const Group& group) { return std::pair(group.leak.bytes, group.leak.owner); });

  // A leak leaves something in each run, unlike a table that was enlarged once.
  const auto is_chance = [&](const Group& group) { return std::popcount(group.runs & witnesses) < 2; };
  if (remains == Remains::Blocks && !std::ranges::all_of(groups, is_chance)) {
    std::erase_if(groups, is_chance);
  } else if (remains < Remains::Garbage && !groups.empty()) {
    groups.erase(groups.begin() + 1, groups.end());
  }
  // A leaked tensor on a device also leaves the records that are kept of it, which are no cause of their own.
  if (std::ranges::any_of(groups, [](const Group& group) { return group.leak.keeps_tensor; })) {
    std::erase_if(groups, [&](const Group& group) {
      return !group.leak.keeps_tensor && is_in_registry(group.leak, rules);
    });
  }
  // Beside a leak that is understood, an object whose holder was not found is most likely a part of it.
  const auto is_unexplained = [](const Group& group) {
    const Leak& leak = group.leak;
    return !leak.keeps_tensor && (leak.owner == kLostReference || leak.owner == kUntracedCycle);
  };
  if (!std::ranges::all_of(groups, is_unexplained)) std::erase_if(groups, is_unexplained);
  std::vector<Leak> leaks;
  for (Group& group : groups) {
    describer.add_native_frames(*group.root, group.leak);
    advise(group.leak, rules);
    leaks.push_back(std::move(group.leak));
  }
  return leaks;
}

}  // namespace leakloop::steps::evidence
