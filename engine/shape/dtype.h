#pragma once

#include <cstdint>
#include <string_view>

namespace leakloop {

/// In promotion order. Float64 only carries Python numbers and partial sums.
enum class DType : std::uint8_t { Bool, Int32, Int64, Float32, Float64 };

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float32; }

constexpr std::int64_t size_of(DType dtype) {
  if (dtype == DType::Bool) return 1;
  return dtype == DType::Int32 || dtype == DType::Float32 ? 4 : 8;
}

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "bool";
    case DType::Int32: return "int32";
    case DType::Int64: return "int64";
    case DType::Float32: return "float32";
    case DType::Float64: break;
  }
  return "float64";
}

}  // namespace leakloop
