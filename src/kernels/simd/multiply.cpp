#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// A panel's slice of this depth takes an eighth of the second-level cache, so that it stays there beside the next one.
// Summing in slices also keeps the rounding error of long sums down.
constexpr int64_t kSliceDepth = 1024;

// Up to this size, all of b stays in cache while the rows of a pass by once.
constexpr int64_t kResidentFloats = 16 << 10;

alignas(64) constexpr float kNoBias[kPanelWidth] = {};

// One slice of one panel, as every tile of rows sees it.
struct Pass {
  const float* a;
  const float* b;
  const float* bias;
  int64_t first_tap;
  int64_t end_tap;
  int64_t first_k;
  int64_t end_k;
  bool clamps;
  uintptr_t prefetch;  // a number, since it runs past the end of b
  int64_t prefetch_step;
};

struct Destination {
  float* c;
  int64_t c_stride;
  const float* addend;
  int64_t addend_stride;
};

template <int kRows, int kVectors>
HWY_INLINE void tile(const Product& product, Pass& pass, int64_t row, const Destination& to) {
  V sums[kRows][kVectors];
  ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) {
    const V bias = load(pass.bias + v * kLanes);
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
  }

  const float* b = pass.b;
  uintptr_t prefetch = pass.prefetch;
  const int64_t prefetch_step = pass.prefetch_step;
  const int64_t end_k = pass.end_k;
  int64_t tap = pass.first_tap;
  do {
    const float* a[kRows];
    if (product.a_table != nullptr) {
      ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) a[r] = product.a_table[(row + r) * product.taps + tap];
    } else {
      ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) a[r] = pass.a + (row + r) * product.a_stride + tap * product.tap_stride;
    }
    const auto step = [&](int64_t k) ORTOLAN_INLINE_LAMBDA {
      V weights[kVectors];
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
      b += kVectors * kLanes;
      ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
        const V x = splat(a[r][k]);
        ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]);
      }
    };
    int64_t k = pass.first_k;
    for (; k + 4 <= end_k; k += 4) {
      ORTOLAN_UNROLL for (int u = 0; u < 4; ++u) {
        ORTOLAN_UNROLL for (int line = 0; line < (kVectors * kLanes + 31) / 32; ++line) {
          __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);  // NOLINT(performance-no-int-to-ptr)
          prefetch += prefetch_step;
        }
        step(k + u);
      }
    }
    for (; k < end_k; ++k) step(k);
  } while (++tap < pass.end_tap);
  pass.prefetch = prefetch;

  if (to.addend != nullptr) {
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] += load(to.addend + r * to.addend_stride + v * kLanes);
    }
  }
  if (pass.clamps) {
    const V low = splat(product.finish.low);
    const V high = splat(product.finish.high);
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = clamp(sums[r][v], low, high);
    }
  }
  float* const c = to.c;
  const int64_t c_stride = to.c_stride;
  ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
    ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], c + r * c_stride + v * kLanes);
  }
}

// `count` tiles, one below the other.
template <int kRows, int kVectors>
HWY_NOINLINE void tiles(const Product& product, Pass& pass, int64_t row, int64_t count, Destination to) {
  for (; count > 0; --count, row += kRows) {
    tile<kRows, kVectors>(product, pass, row, to);
    if (count == 1) break;
    to.c += kRows * to.c_stride;
    if (to.addend != nullptr) to.addend += kRows * to.addend_stride;
  }
}

using Tiles = void (*)(const Product&, Pass&, int64_t, int64_t, Destination);

template <int kVectors>
constexpr Tiles kTilesByRows[kTileRows] = {tiles<1, kVectors>, tiles<2, kVectors>, tiles<3, kVectors>,
                                           tiles<4, kVectors>, tiles<5, kVectors>, tiles<6, kVectors>};

constexpr const Tiles* kTilesByVectors[] = {kTilesByRows<1>, kTilesByRows<2>, kTilesByRows<smaller(3, kPanelVectors)>,
                                            kTilesByRows<kPanelVectors>};

HWY_INLINE void copy_rows(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t i = 0; i < whole; i += kLanes) store(load(from + r * from_stride + i), to + r * to_stride + i);
    store_first(load_first(from + r * from_stride + whole, columns - whole, hn::Zero(kF)), to + r * to_stride + whole, columns - whole);
  }
}

// `count` tiles of `height` rows. Where the columns end within a vector, the tiles work on a copy.
void run_tiles(const Product& product, Pass& pass, int64_t row, int64_t height, int64_t count, int64_t width, const Destination& origin) {
  const Tiles run = kTilesByVectors[parts_of(width, kLanes) - 1][height - 1];
  const auto at = [&](int64_t r) {
    return Destination{origin.c + r * origin.c_stride, origin.c_stride,
                       origin.addend ? origin.addend + r * origin.addend_stride : nullptr, origin.addend_stride};
  };
  if (width % kLanes == 0) return run(product, pass, row, count, at(row));
  alignas(64) float copy[kTileRows * kPanelWidth] = {};
  for (; count > 0; --count, row += height) {
    const Destination to = at(row);
    if (to.addend != nullptr) copy_rows(to.addend, to.addend_stride, height, width, copy, kPanelWidth);
    run(product, pass, row, 1, {copy, kPanelWidth, to.addend ? copy : nullptr, kPanelWidth});
    copy_rows(copy, kPanelWidth, height, width, to.c, to.c_stride);
  }
}

void multiply_rows(const Product& product, int64_t first_row, int64_t rows, bool prefetches) {
  // Tiles of nearly equal height: one of a row or two would wait on the latency of its few sums.
  const int64_t tile_count = parts_of(rows, kTileRows);
  const int64_t height = rows / tile_count;
  const int64_t taller = rows % tile_count;

  const Finish& finish = product.finish;
  const int64_t depth = product.depth;
  const bool is_deep = depth > kSliceDepth;
  const int64_t slice_k = is_deep ? parts_of(parts_of(depth, parts_of(depth, kSliceDepth)), 16) * 16 : larger(depth, 1);
  const int64_t slice_taps = product.taps * depth <= kSliceDepth ? product.taps : larger(kSliceDepth / depth, 1);
  const bool clamps = finish.low > -kInfinity || finish.high < kInfinity;

  const auto prefetch_step = [&](int64_t width) { return prefetches ? parts_of(width * 4, tile_count * parts_of(width, 32)) : 0; };
  const int64_t whole_step = prefetch_step(kPanelWidth);

  const float* b = product.b;
  for (int64_t batch = 0; batch < product.batches; ++batch) {
  const float* a = product.a + batch * product.a_batch_stride;
  float* c = product.c + batch * product.c_batch_stride;
  for (int64_t column = 0; column < product.columns; column += kPanelWidth) {
    const int64_t width = smaller(kPanelWidth, product.columns - column);
    const int64_t padded = parts_of(width, kLanes) * kLanes;
    const int64_t step = width == kPanelWidth ? whole_step : prefetch_step(padded);
    alignas(64) float short_bias[kPanelWidth];
    const float* bias = finish.bias ? finish.bias + column : kNoBias;
    if (width < padded) {
      for (int64_t i = 0; i < padded; ++i) short_bias[i] = i < width ? bias[i] : 0;
      bias = short_bias;
    }
    Destination to = {c + column, product.c_stride, finish.addend ? finish.addend + column : nullptr, finish.addend_stride};
    for (int64_t tap = 0; tap < product.taps; tap += slice_taps) {
      for (int64_t k = 0; k < larger(depth, 1); k += slice_k) {
        const int64_t end_tap = smaller(tap + slice_taps, product.taps);
        const int64_t end_k = smaller(k + slice_k, depth);
        const int64_t floats = (end_tap - tap) * (end_k - k) * padded;
        // A lone tile reads each weight once, so a short lead is enough. Otherwise the next slice loads during this one.
        const int64_t lead = !prefetches ? 0 : tile_count == 1 ? 1024 : floats;
        const bool is_last = end_tap == product.taps && end_k == depth;
        Pass pass = {a, b, bias, tap, end_tap, k, end_k, clamps && is_last, reinterpret_cast<uintptr_t>(b) + lead * sizeof(float), step};
        if (taller > 0) run_tiles(product, pass, first_row, height + 1, taller, width, to);
        run_tiles(product, pass, first_row + taller * (height + 1), height, tile_count - taller, width, to);
        b += floats;
        bias = kNoBias;
        to.addend = to.c;
        to.addend_stride = to.c_stride;
      }
    }
  }
  }
}

}  // namespace

void multiply(const Product& product) {
  if (product.rows == 0) return;
  // With a small b, bands of rows that stay in the first-level cache write c in nearly the order of memory.
  const int64_t depth = larger(product.taps * product.depth, 1);
  const int64_t band = larger(4096 / depth / kTileRows, 4) * kTileRows;
  const int64_t bands = product.batches * depth * product.columns <= kResidentFloats ? larger(product.rows / smaller(band, 48), 1) : 1;
  const int64_t tile_count = parts_of(product.rows, kTileRows);
  for (int64_t i = 0; i < bands; ++i) {
    const int64_t first = tile_count * i / bands * kTileRows;
    const int64_t end = smaller(tile_count * (i + 1) / bands * kTileRows, product.rows);
    multiply_rows(product, first, end - first, i == 0 && !product.b_is_cached);
  }
}

int64_t saturate(int64_t rounds) {
  constexpr int kChains = kTileRows * kPanelVectors;
  volatile float opaque = 0.5F;
  const V factor = splat(opaque);
  V sums[kChains];
  ORTOLAN_UNROLL for (V& sum : sums) sum = splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    ORTOLAN_UNROLL for (V& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  ORTOLAN_UNROLL for (const V& sum : sums) opaque = hn::GetLane(sum);
  return rounds * kChains * kLanes * 2;
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
