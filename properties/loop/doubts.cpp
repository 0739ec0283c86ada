#include "properties/loop/doubts.h"

namespace leakloop::loop {

Hold Doubts::mark() {
  if (!doubt_) doubt_ = heap_.make<Doubt>();
  return doubt_;
}

Hold Doubts::note_product(int site, std::uint64_t first, std::uint64_t second) {
  Site& state = sites_[site];
  if (state.last == SIZE_MAX || state.last < starts_.back()) {
    state.last = products_.size();
    products_.push_back({site});
  }
  Products& all = products_[state.last];
  all = {site, all.count + 1, mix(all.firsts, first), mix(all.seconds, second)};
  return state.is_doubted ? mark() : Hold();
}

void Doubts::end_iteration() { starts_.push_back(products_.size()); }

bool Doubts::doubt_nonlinear_sites(int period) {
  bool any_is_new = false;
  const std::size_t end = starts_.size() - 1;
  for (std::size_t iteration = end - period; iteration < end; ++iteration) {
    std::size_t earlier = starts_[iteration - period];
    for (std::size_t i = starts_[iteration]; i < starts_[iteration + 1]; ++i, ++earlier) {
      const Products& now = products_[i];
      const Products& before = products_[earlier];
      const bool is_linear = earlier < starts_[iteration - period + 1] && before.site == now.site &&
                             before.count == now.count &&
                             (before.firsts == now.firsts || before.seconds == now.seconds);
      if (!is_linear) any_is_new |= !std::exchange(sites_[now.site].is_doubted, true);
    }
  }
  return any_is_new;
}

void Doubts::trust_all_sites() {
  for (Site& site : sites_) site.is_doubted = false;
}

}  // namespace leakloop::loop
