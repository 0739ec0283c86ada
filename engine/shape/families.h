#pragma once

// The rules behind `infer`, a family of ops each.

#include "engine/shape/rules.h"

namespace leakloop::rules {

inline Outcome fresh(const Layout& layout) {
  return {layout, Outcome::Kind::Fresh, layout.extent() * size_of(layout.dtype)};
}

void require_floating(Op op, const Layout& input);
void refuse_bool(Op op, Layouts inputs);
DType promote(Layouts inputs);

Outcome elementwise(Op op, Layouts inputs, const Attrs& attrs);
Outcome reduction(Op op, Layouts inputs, const Attrs& attrs);
Outcome view(Op op, const Layout& input, const Attrs& attrs);
Outcome product(Op op, Layouts inputs, const Attrs& attrs);

}  // namespace leakloop::rules
