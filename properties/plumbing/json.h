#pragma once

#include <nlohmann/json.hpp>

namespace leakloop {

using Json = nlohmann::ordered_json;

/// On one line. File names and source text may not be UTF-8, and JSON must be.
inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace leakloop
