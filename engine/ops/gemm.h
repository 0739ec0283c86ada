#pragma once

#include "engine/devices/device.h"

namespace leakloop::engine {

/// A row-major matrix whose rows lie `pitch` apart, or the transpose of one.
struct Matrix {
  float* data = nullptr;
  std::int64_t pitch = 1;
  bool transposed = false;
  std::int64_t stride = 0;  ///< to the next matrix of a batch
};

/// The call for `c = a * b`, or `c += a * b`, with `a` of [rows, depth] and `b` of [depth, columns]. BLAS
/// reads a row-major matrix as its transpose, so this asks for c' = b' * a'.
inline Gemm row_major_gemm(const Matrix& a, const Matrix& b, const Matrix& c, std::int64_t rows,
                           std::int64_t columns, std::int64_t depth, bool accumulate = false) {
  return {.transpose_a = b.transposed,
          .transpose_b = a.transposed,
          .m = columns,
          .n = rows,
          .k = depth,
          .a = b.data,
          .lda = b.pitch,
          .b = a.data,
          .ldb = a.pitch,
          .beta = accumulate ? 1.0F : 0.0F,
          .c = c.data,
          .ldc = c.pitch};
}

/// The same for `count` entries of a batch.
inline void multiply_batch(Device& device, std::int64_t count, const Matrix& a, const Matrix& b,
                           const Matrix& c, std::int64_t rows, std::int64_t columns, std::int64_t depth,
                           bool accumulate = false) {
  device.gemm_batch(row_major_gemm(a, b, c, rows, columns, depth, accumulate),
                    {count, b.stride, a.stride, c.stride});
}

}  // namespace leakloop::engine
