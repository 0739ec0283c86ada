#include "properties/generate/forms.h"

#include <set>

namespace leakloop::generate {

const std::vector<std::string_view>& form_names() {
  static const std::vector<std::string_view> kNames = [] {
    std::set<std::string_view> names;
    const auto add = [&](auto table) {
      for (const auto& form : table) names.insert(form.name);
    };
    for (const auto table : {op_forms(), shape_forms(), call_forms()}) add(table);
    for (const auto table : {data_forms(), autograd_forms(), control_forms()}) add(table);
    return std::vector(names.begin(), names.end());
  }();
  return kNames;
}

int form_number(std::string_view name) {
  return static_cast<int>(std::ranges::lower_bound(form_names(), name) - form_names().begin());
}

}  // namespace leakloop::generate
