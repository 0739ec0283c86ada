#pragma once

// Kernels that slide a window over contiguous image planes.

#include "engine/kernels/indexing.h"
#include "engine/shape/op.h"

namespace leakloop::engine::kernels {

struct Sliding {
  Window window;
  Index planes = 0;
  Index height = 0, width = 0;
  Index out_height = 0, out_width = 0;

  LEAKLOOP_HOST_DEVICE Index taps() const { return window.kernel[0] * window.kernel[1]; }
  LEAKLOOP_HOST_DEVICE Index pixels() const { return height * width; }
  LEAKLOOP_HOST_DEVICE Index positions() const { return out_height * out_width; }

  /// The pixel under one tap of the window at one position, or zero in the padding.
  LEAKLOOP_HOST_DEVICE float read(const float* plane, Index row, Index column, Index dy, Index dx) const {
    const Index y = row * window.stride[0] - window.padding[0] + dy;
    const Index x = column * window.stride[1] - window.padding[1] + dx;
    return y >= 0 && y < height && x >= 0 && x < width ? plane[y * width + x] : 0;
  }

  /// Calls `body(position, tap)` for every placing of the window that covers a pixel.
  template <class Body>
  LEAKLOOP_HOST_DEVICE void for_each_cover(Index pixel, Body body) const {
    const Index y = pixel / width + window.padding[0];
    const Index x = pixel % width + window.padding[1];
    for (Index row = smaller(y / window.stride[0], out_height - 1); row >= 0; --row) {
      const Index dy = y - row * window.stride[0];
      if (dy >= window.kernel[0]) break;
      for (Index column = smaller(x / window.stride[1], out_width - 1); column >= 0; --column) {
        const Index dx = x - column * window.stride[1];
        if (dx >= window.kernel[1]) break;
        body(row * out_width + column, dy * window.kernel[1] + dx);
      }
    }
  }
};

/// Copies the windows at `count` positions into the columns of a matrix, a row for each plane and tap.
struct Unfold {
  Sliding sliding;
  Index first = 0, count = 0;
  const float* image = nullptr;
  float* columns = nullptr;

  LEAKLOOP_HOST_DEVICE Index size() const { return sliding.planes * sliding.taps() * count; }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    for (Index item = begin; item < end;) {
      const Index line = item / count;
      const Index tap = line % sliding.taps();
      const Index dy = tap / sliding.window.kernel[1];
      const Index dx = tap % sliding.window.kernel[1];
      const float* plane = image + line / sliding.taps() * sliding.pixels();
      Index row = (first + item % count) / sliding.out_width;
      Index column = (first + item % count) % sliding.out_width;
      for (const Index stop = smaller(end, (line + 1) * count); item < stop; ++item) {
        columns[item] = sliding.read(plane, row, column, dy, dx);
        if (++column == sliding.out_width) {
          column = 0;
          ++row;
        }
      }
    }
  }
};

/// The transpose of Unfold: adds the columns onto the image. Each item is a pixel, so no two write one place.
struct Fold {
  Sliding sliding;
  Index first = 0, count = 0;
  const float* columns = nullptr;
  float* image = nullptr;

  LEAKLOOP_HOST_DEVICE Index size() const { return sliding.planes * sliding.pixels(); }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    for (Index item = begin; item < end; ++item) {
      const float* lines = columns + item / sliding.pixels() * sliding.taps() * count;
      sliding.for_each_cover(item % sliding.pixels(), [&](Index position, Index tap) {
        if (position >= first && position < first + count)
          image[item] += lines[tap * count + position - first];
      });
    }
  }
};

/// Average pooling, or its transpose.
struct Pool {
  Sliding sliding;
  bool transposed = false;
  const float* in = nullptr;
  float* out = nullptr;

  LEAKLOOP_HOST_DEVICE Index size() const {
    return sliding.planes * (transposed ? sliding.pixels() : sliding.positions());
  }
  LEAKLOOP_HOST_DEVICE void operator()(Index begin, Index end) const {
    for (Index item = begin; item < end; ++item) {
      out[item] = (transposed ? spread(item) : collect(item)) / static_cast<float>(sliding.taps());
    }
  }

 private:
  LEAKLOOP_HOST_DEVICE float collect(Index item) const {
    const float* plane = in + item / sliding.positions() * sliding.pixels();
    const Index row = item % sliding.positions() / sliding.out_width;
    const Index column = item % sliding.out_width;
    float total = 0;
    for (Index dy = 0; dy < sliding.window.kernel[0]; ++dy) {
      for (Index dx = 0; dx < sliding.window.kernel[1]; ++dx)
        total += sliding.read(plane, row, column, dy, dx);
    }
    return total;
  }
  LEAKLOOP_HOST_DEVICE float spread(Index item) const {
    const float* plane = in + item / sliding.pixels() * sliding.positions();
    float total = 0;
    sliding.for_each_cover(item % sliding.pixels(), [&](Index position, Index) { total += plane[position]; });
    return total;
  }
};

}  // namespace leakloop::engine::kernels
