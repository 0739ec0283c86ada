#include "steps/operands/search.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace leakloop::steps {
namespace {

/// The empty, the broadcast and the odd sizes; and those around the widths of vectors and tiles, and around
/// the thresholds at which kernels change their method.
constexpr std::array kUsualSizes{0,    1,    2,    3,    5,    7,    8,     9,     15,   16,
                                 17,   31,   32,   33,   63,   64,   65,    100,   127,  128,
                                 129,  255,  256,  257,  511,  512,  513,   768,   999,  1024,
                                 1025, 2048, 2049, 4096, 4097, 8193, 16385, 32769, 65537};
constexpr std::array kSizesOfTour{0, 1, 3, 8, 33, 129, 1025, 32769};
/// An operand has at most this many elements, unless its example is nearly as large.
constexpr double kMaxElements = 1 << 18, kMaxTimesTheExample = 4;
/// An integer may count repetitions, so it stays small unless a size or a comparison says otherwise.
constexpr std::int64_t kMaxInteger = 257;
constexpr std::size_t kMaxRank = 6, kMaxAwaited = 4096, kMaxSubsets = 256;
constexpr int kBlindPercent = 10, kMaxProposals = 30;

double elements_of(const Numbers& sizes) {
  double count = 1;
  for (const Number size : sizes) count *= std::max(static_cast<double>(size.value), 1.0);
  return count;
}

bool is_affordable(const Arguments& arguments) {
  for (int index = 0; index < std::ssize(arguments.operands()); ++index) {
    const Operand& operand = arguments.operands()[index];
    const double limit = std::max(kMaxElements, kMaxTimesTheExample * elements_of(operand.example));
    if (!operand.is_integer() && elements_of(arguments.numbers(index)) > limit) return false;
  }
  return true;
}

/// What a number may have to be, if a comparison has seen `seen` where it wants `wanted`. What it has seen
/// may be the number itself, a product with it, or a sum or a remainder. The comparison may be strict.
std::vector<std::int64_t> solutions_for(std::int64_t number, std::int64_t seen, std::int64_t wanted) {
  const std::int64_t shifted = number + wanted - seen;
  if (number <= 0 || seen <= number || seen % number != 0) return {shifted, shifted + 1, shifted - 1};
  return {wanted / (seen / number), wanted / (seen / number) + 1, shifted};
}

}  // namespace

OperandSearch::OperandSearch(const std::vector<Operand>& operands)
    : operands_(operands), example_(operands, {}) {
  for (const Operand& operand : operands) {
    for (const auto& [trait, values] : operand.traits) {
      for (const std::string& value : values) {
        if (std::ranges::count(traits_, std::pair(trait, value)) == 0) traits_.emplace_back(trait, value);
      }
    }
  }
}

std::vector<Slot> OperandSearch::equal_to(Slot slot) const {
  std::vector<Slot> slots = example_.slots();
  std::erase_if(slots, [&](Slot each) { return example_.at(each) != example_.at(slot); });
  return slots;
}

std::vector<Slot> OperandSearch::tensors() const {
  std::vector<Slot> slots;
  for (int index = 0; index < std::ssize(operands_); ++index) {
    if (!operands_[index].is_integer() && operands_[index].has_variable_numbers) slots.push_back({index});
  }
  return slots;
}

std::vector<Slot> OperandSearch::taking(const std::string& trait, const std::string& value) const {
  std::vector<Slot> slots;
  for (int index = 0; index < std::ssize(operands_); ++index) {
    const auto values = operands_[index].traits.find(trait);
    if (values != operands_[index].traits.end() && std::ranges::count(values->second, value) > 0)
      slots.push_back({index});
  }
  return slots;
}

Variations OperandSearch::applied(const Change& change, const Variations& to) const {
  using enum Move::Kind;
  const auto& [move, number] = change;
  Arguments arguments(operands_, to);
  for (const Slot slot : move.slots) {
    if (move.kind == Trait) {
      arguments[slot.operand].traits[move.trait] = move.value;
    } else if (move.kind == Rank) {
      const std::int64_t rank = std::ssize(arguments.numbers(slot.operand)) + number;
      arguments.set_rank(slot.operand, std::clamp<std::int64_t>(rank, 0, kMaxRank), 2);
    } else {
      const std::int64_t own = example_.at(slot)->value, first = example_.at(move.slots[0])->value;
      const bool is_multiple = first > 1 && own > first && own % first == 0;
      const std::int64_t related = is_multiple ? own / first * number : own - first + number;
      arguments.set(slot, move.kind == GrowingSizes ? Number{own, true}
                                                    : Number{move.kind == Sizes ? related : number});
    }
  }
  return is_affordable(arguments) ? arguments.variations() : Arguments(operands_, to).variations();
}

/// Only the outcome of a single change says whether that change is valid.
Variations OperandSearch::remembered(const Change& change, const Variations& to) {
  Variations changed = applied(change, to);
  if (single_changes_.size() >= kMaxAwaited) single_changes_.clear();
  if (std::ranges::all_of(to, &Variation::is_example) &&
      !std::ranges::all_of(changed, &Variation::is_example))
    single_changes_[changed] = change;
  return changed;
}

void OperandSearch::learn(const Variations& variations, bool has_returned) {
  const auto awaited = single_changes_.extract(variations);
  if (awaited.empty()) return;
  const Change& change = awaited.mapped();
  if (has_returned && rates_of_moves_[change.first].returned == 0 && change.first.kind == Move::Kind::Sizes)
    valid_moves_.push_back(change.first);
  for (Rate* rate : {&rates_of_moves_[change.first], &rates_of_changes_[change]})
    ++(has_returned ? rate->returned : rate->raised);
}

std::vector<Variations> OperandSearch::tour() {
  using enum Move::Kind;
  std::vector<Change> of_all, of_one;
  for (const auto& [trait, value] : traits_) {
    of_all.push_back({{Trait, taking(trait, value), trait, value}, 0});
    for (const Slot slot : taking(trait, value)) of_one.push_back({{Trait, {slot}, trait, value}, 0});
  }
  std::vector<Slot> sizes = example_.slots();
  std::erase_if(sizes, [&](Slot slot) { return operands_[slot.operand].is_integer(); });
  for (const int size : {1, 3}) of_all.push_back({{EqualSizes, sizes}, size});
  for (const int added : {1, -1, -static_cast<int>(kMaxRank)}) of_all.push_back({{Rank, tensors()}, added});
  for (const Slot slot : example_.slots()) {
    const std::vector<Slot> equal = equal_to(slot);
    const bool has_size = std::ranges::find_first_of(equal, sizes) != equal.end();
    for (const int size : kSizesOfTour) {
      if (has_size || size <= kMaxInteger) of_all.push_back({{Sizes, equal}, size});
    }
    if (has_size) of_all.push_back({{GrowingSizes, equal}, 0});
    for (const std::int64_t number : {example_.at(slot)->value + 1, std::int64_t{1}, std::int64_t{-1}})
      of_one.push_back({{Sizes, {slot}}, number});
  }
  of_all.insert(of_all.end(), of_one.begin(), of_one.end());
  std::vector<Variations> tour;
  std::set<Variations> seen{example_.variations()};
  for (const Change& change : of_all) {
    if (seen.insert(applied(change, {})).second) tour.push_back(remembered(change, {}));
  }
  return tour;
}

std::vector<Variations> OperandSearch::subsets(const std::string& trait) const {
  std::vector<Variations> subsets{example_.variations()};
  for (std::size_t index = 0; index < operands_.size() && subsets.size() < kMaxSubsets; ++index) {
    const auto values = operands_[index].traits.find(trait);
    if (values == operands_[index].traits.end() || values->second.empty()) continue;
    for (Variations subset : std::vector(subsets)) {
      subset[index].traits[trait] = values->second[0];
      subsets.push_back(std::move(subset));
    }
  }
  subsets.erase(subsets.begin());
  return subsets;
}

OperandSearch::Move OperandSearch::any_move_of_sizes(generate::Random& random) const {
  if (!valid_moves_.empty() && random.percent(40)) return random.pick(valid_moves_);
  std::vector<Slot> slots = example_.slots();
  const Slot leader = random.pick(slots);
  const std::int64_t size = example_.at(leader)->value;
  const auto from_first = [&](Slot slot) {
    return std::ssize(example_.numbers(slot.operand)) - slot.from_last;
  };
  const int way = random.between(0, 7);
  std::erase_if(slots, [&](Slot slot) {
    const std::int64_t own = example_.at(slot)->value;
    if (slot == leader) return false;
    switch (way) {
      case 0: return true;
      case 1: return own != size;
      case 2: return own != size || slot.from_last != leader.from_last;
      case 3: return own != size || from_first(slot) != from_first(leader);
      case 4: return size < 2 || own < size || own % size != 0;
      case 5: return own != size && own != size + 1;
      default: return own != size || random.percent(50);
    }
  });
  // The others follow the smallest.
  std::ranges::sort(slots, {}, [&](Slot slot) { return std::pair(example_.at(slot)->value, slot); });
  return {Move::Kind::Sizes, slots};
}

OperandSearch::Move OperandSearch::any_move(generate::Random& random) const {
  using enum Move::Kind;
  const std::array weights{example_.slots().empty() ? 0 : 50, traits_.empty() ? 0 : 42,
                           tensors().empty() ? 0 : 8};
  if (std::ranges::max(weights) == 0) return {};
  const std::size_t kind = random.weighted(weights);
  if (kind == 0) {
    Move move = any_move_of_sizes(random);
    if (random.percent(3)) move.kind = GrowingSizes;
    return move;
  }
  Move move{Rank, tensors()};
  if (kind == 1) {
    const auto& [trait, value] = random.pick(traits_);
    move = {Trait, taking(trait, value), trait, value};
  }
  if (random.percent(50)) {
    const Slot kept = random.pick(move.slots);
    std::erase_if(move.slots, [&](Slot slot) { return slot != kept && random.percent(70); });
  }
  return move;
}

std::int64_t OperandSearch::any_number(const Move& move, generate::Random& random) const {
  if (move.kind == Move::Kind::Rank) return random.of({1, 1, 2, -1, -1, -static_cast<int>(kMaxRank)});
  if (move.kind != Move::Kind::Sizes || move.slots.empty()) return 0;
  const std::int64_t own = example_.at(move.slots[0])->value;
  if (random.percent(25)) return random.of<std::int64_t>({own - 1, own + 1, 2 * own, 3 * own, own / 2, -1});
  if (random.percent(20)) return random.between(0, 70);
  // The smaller of two, because large operands are slow.
  const std::int64_t size = std::min(random.pick(kUsualSizes), random.pick(kUsualSizes));
  const auto is_integer = [&](Slot slot) { return operands_[slot.operand].is_integer(); };
  return std::ranges::all_of(move.slots, is_integer) ? std::min(size, kMaxInteger) : size;
}

OperandSearch::Change OperandSearch::any_change(generate::Random& random) const {
  const auto passes = [&](const auto& rates, const auto& key) {
    const auto found = rates.find(key);
    return found == rates.end() || random.percent(found->second.percent());
  };
  Change change;
  for (int left = random.percent(kBlindPercent) ? 1 : kMaxProposals; left > 0; --left) {
    change.first = any_move(random);
    change.second = any_number(change.first, random);
    if (passes(rates_of_moves_, change.first) && passes(rates_of_changes_, change)) break;
  }
  return change;
}

Variations OperandSearch::draw(generate::Random& random) {
  Variations variations = example_.variations();
  for (int changes = random.of({0, 1, 1, 1, 1, 2, 2, 3}); changes > 0; --changes)
    variations = remembered(any_change(random), variations);
  return variations;
}

Variations OperandSearch::mutate(const Variations& parent, generate::Random& random) {
  if (random.percent(85)) return remembered(any_change(random), parent);
  Variations simpler = parent;
  const bool keeps_numbers = random.percent(50);
  for (Variation& each : simpler) each = keeps_numbers ? Variation{each.numbers} : Variation{{}, each.traits};
  return simpler;
}

std::vector<Variations> OperandSearch::solutions(const Variations& parent,
                                                 const Comparison& comparison) const {
  const Arguments before(operands_, parent);
  const std::vector<Slot> slots = before.slots();
  std::vector<Variations> all;
  const auto add = [&](Slot slot, std::int64_t number) {
    Arguments alone = before, together = before;
    alone.set(slot, {number});
    for (const Slot each : slots) {
      if (before.at(each) == before.at(slot) && before.example_at(each) == before.example_at(slot))
        together.set(each, {number});
    }
    for (const Arguments& changed : {together, alone}) {
      if (is_affordable(changed) && changed.variations() != parent &&
          std::ranges::count(all, changed.variations()) == 0)
        all.push_back(changed.variations());
    }
  };
  for (const Slot slot : slots) {
    const std::int64_t own = before.at(slot)->value;
    for (const auto& [seen, wanted] :
         {std::pair(comparison.left, comparison.right), {comparison.right, comparison.left}}) {
      for (const std::int64_t number : solutions_for(own, seen, wanted)) add(slot, number);
    }
  }
  return all;
}

}  // namespace leakloop::steps
