#include "engine/shape/dims.h"

#include "engine/shape/error.h"

namespace leakloop {

void Dims::refuse_rank() { unsupported("a tensor may have at most {} dimensions", kMaxRank); }

Dims Dims::with(int d, std::int64_t value) const {
  Dims result;
  for (int i = 0; i <= rank_; ++i) {
    if (i == d) result.push_back(value);
    if (i < rank_) result.push_back(values_[i]);
  }
  return result;
}

Dims Dims::without(int d) const {
  Dims result;
  for (int i = 0; i < rank_; ++i) {
    if (i != d) result.push_back(values_[i]);
  }
  return result;
}

void Dims::refuse_size(std::int64_t size) const {
  if (size < 0) fail("negative size in the shape {}", to_string(*this));
  throw LimitExceeded(fmt::format("a tensor of shape {} has more than 2^44 elements", to_string(*this)));
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (int d = 0; d < dims.rank(); ++d) text += (d > 0 ? ", " : "") + std::to_string(dims[d]);
  return text + "]";
}

int wrap_dim(std::int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count) {
    fail(ErrorKind::Index, "dimension {} is out of range: expected {} to {}", dim, -count, count - 1);
  }
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

Dims broadcast(const Dims& a, const Dims& b) {
  const bool a_leads = a.rank() >= b.rank();
  Dims result = a_leads ? a : b;
  const Dims& shorter = a_leads ? b : a;
  const int shift = result.rank() - shorter.rank();
  for (int d = 0; d < shorter.rank(); ++d) {
    std::int64_t& size = result[d + shift];
    if (size == 1) size = shorter[d];
    if (size != shorter[d] && shorter[d] != 1) {
      fail("shapes {} and {} cannot be broadcast together", to_string(a), to_string(b));
    }
  }
  return result;
}

bool expands_to(const Dims& from, const Dims& to) {
  const int shift = to.rank() - from.rank();
  if (shift < 0) return false;
  for (int d = 0; d < from.rank(); ++d) {
    if (from[d] != 1 && from[d] != to[d + shift]) return false;
  }
  return true;
}

}  // namespace leakloop
