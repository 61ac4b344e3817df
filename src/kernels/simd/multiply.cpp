#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// A panel's slice of this depth takes about 200 KB, so that it stays in the second-level cache beside the next one.
// Summing in slices also keeps the rounding error of long sums down.
constexpr int64_t kSliceDepth = larger((48 << 10) / kPanelWidth, 1024);

// With this many tiles to share the prefetching, each need ask only on every fourth step, which is a little faster.
constexpr int64_t kManyTiles = 4;

// Up to this size, all of b stays in cache while the rows of a pass by once.
constexpr int64_t kResidentFloats = 16 << 10;

alignas(64) constexpr float kNoBias[kPanelWidth] = {};

// One slice of one panel, as every tile of rows sees it.
struct Pass {
  const float* a;               // at the slice's first tap and first k
  const float* const* a_table;  // at its first tap
  int64_t a_stride;             // from row to row, in floats or in entries of the table
  int64_t tap_stride;
  int64_t first_k;
  int64_t depth;
  int64_t taps;
  const float* b;
  const float* bias;
  float low;
  float high;
  bool has_low;
  bool has_high;
  bool prefetches_densely;
  uintptr_t prefetch;  // a number, since it runs past the end of b
  int64_t prefetch_step;
  // Short passes go on through further panels, or further products of a batch, without coming back for each.
  int64_t repeats;
  int64_t a_step;
  int64_t b_step;
  int64_t bias_step;
  int64_t c_step;
  const float* zeros;
};

struct Destination {
  float* c;
  int64_t c_stride;
  const float* addend;
  int64_t addend_stride;
};

template <int kRows, int kVectors>
struct Tile {
  template <class F>
  HWY_INLINE void for_each_sum(const F& function) {
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) function(sums[r][v], v);
    }
  }

  HWY_INLINE void step(const float* const (&a)[kRows], int64_t k, const float* b) {
    V weights[kVectors];
    ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      const V x = splat(a[r][k]);
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) add_product(sums[r][v], x, weights[v]);
    }
  }

  // The rows are given by their ends, so that one counter both indexes and ends the loop.
  template <int kPrefetchEvery>
  HWY_INLINE void accumulate(const float* const (&ends)[kRows], int64_t depth, const float*& b, uintptr_t& prefetch,
                             int64_t prefetch_step) {
    constexpr int kWidth = kVectors * kLanes;
    constexpr int kLines = parts_of(kWidth, 16);
    int64_t k = -depth;
    for (; k % 4 != 0; ++k, b += kWidth) step(ends, k, b);
    for (; k != 0; k += 4, b += 4 * kWidth) {
      ORTOLAN_UNROLL for (int u = 0; u < 4; ++u) {
        ORTOLAN_UNROLL for (int line = 0; line < kLines; ++line) {
          if (u % kPrefetchEvery != 0) continue;
          __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);  // NOLINT(performance-no-int-to-ptr)
          hide(prefetch += prefetch_step);
        }
        step(ends, k + u, b + u * kWidth);
      }
      hide(b);
    }
  }

  HWY_INLINE void finish(const Pass& pass, Destination& to) {
    if (to.addend != nullptr) {
      for_each_sum([&](V& sum, int v) ORTOLAN_INLINE_LAMBDA {
        sum += load(to.addend + v * kLanes);
        if (v == kVectors - 1) advance(to.addend, to.addend_stride);
      });
    }
    if (pass.has_low)
      for_each_sum([low = splat(pass.low)](V& sum, int) ORTOLAN_INLINE_LAMBDA { sum = at_least(sum, low); });
    if (pass.has_high)
      for_each_sum([high = splat(pass.high)](V& sum, int) ORTOLAN_INLINE_LAMBDA { sum = at_most(sum, high); });
    for_each_sum([&](V& sum, int v) ORTOLAN_INLINE_LAMBDA {
      store(sum, to.c + v * kLanes);
      if (v == kVectors - 1) advance(to.c, to.c_stride);
    });
  }

  template <class T>
  HWY_INLINE static void advance(T*& pointer, int64_t step) {
    pointer += step;
    hide(pointer);
  }

  V sums[kRows][kVectors];
};

// `count` tiles, one below the other, for each repetition of the pass.
template <int kRows, int kVectors, bool kHasTaps>
HWY_NOINLINE void tiles(Pass& pass, int64_t first_row, int64_t count, const Destination& origin) {
  uintptr_t prefetch = pass.prefetch;
  for (int64_t repeat = 0; repeat < pass.repeats; ++repeat) {
    const float* const panel = pass.b + repeat * pass.b_step;
    const float* const bias = pass.bias + repeat * pass.bias_step;
    int64_t a_offset = repeat * pass.a_step + first_row * pass.a_stride;
    Destination to = {origin.c + repeat * pass.c_step, origin.c_stride,
                      origin.addend ? origin.addend + repeat * pass.c_step : nullptr, origin.addend_stride};
    for (int64_t left = count; left > 0; --left, a_offset += kRows * pass.a_stride) {
      Tile<kRows, kVectors> tile;
      tile.for_each_sum([&](V& sum, int v) ORTOLAN_INLINE_LAMBDA { sum = load(bias + v * kLanes); });
      const float* b = panel;
      int64_t tap = 0;
      do {
        const float* ends[kRows];
        hide(a_offset);
        if (kHasTaps && pass.a_table != nullptr) {
          const float* const* entry = pass.a_table + a_offset + tap;
          int padded_rows = 0;
          while (padded_rows < kRows && entry[padded_rows * pass.a_stride] == pass.zeros) ++padded_rows;
          if (padded_rows == kRows) {
            b += pass.depth * kVectors * kLanes;
            continue;
          }
          ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) ends[r] =
              entry[r * pass.a_stride] + (pass.first_k + pass.depth);
        } else {
          ends[0] = pass.a + a_offset + tap * pass.tap_stride + pass.depth;
          ORTOLAN_UNROLL for (int r = 1; r < kRows; ++r) ends[r] = ends[r - 1] + pass.a_stride;
        }
        ORTOLAN_UNROLL for (const float*& end : ends) hide(end);
        if (pass.prefetches_densely) {
          tile.template accumulate<1>(ends, pass.depth, b, prefetch, pass.prefetch_step);
        } else {
          tile.template accumulate<kManyTiles>(ends, pass.depth, b, prefetch, pass.prefetch_step);
        }
      } while (kHasTaps && ++tap < pass.taps);
      tile.finish(pass, to);
    }
    if (repeat + 1 < pass.repeats && pass.prefetch_step != 0)
      prefetch = pass.prefetch + (repeat + 1) * pass.b_step * sizeof(float);
  }
  pass.prefetch = pass.repeats == 1 ? prefetch : pass.prefetch;
}

using Tiles = void (*)(Pass&, int64_t, int64_t, const Destination&);

template <int kVectors, bool kHasTaps>
constexpr Tiles kByRows[kTileRows] = {tiles<1, kVectors, kHasTaps>, tiles<2, kVectors, kHasTaps>,
                                      tiles<3, kVectors, kHasTaps>, tiles<4, kVectors, kHasTaps>,
                                      tiles<5, kVectors, kHasTaps>, tiles<6, kVectors, kHasTaps>};

template <bool kHasTaps>
constexpr const Tiles* kByVectors[] = {kByRows<1, kHasTaps>, kByRows<2, kHasTaps>,
                                       kByRows<smaller(3, kPanelVectors), kHasTaps>, kByRows<kPanelVectors, kHasTaps>};

HWY_INLINE void copy_rows(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                          int64_t to_stride) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t i = 0; i < whole; i += kLanes) store(load(from + r * from_stride + i), to + r * to_stride + i);
    store_first(load_first(from + r * from_stride + whole, columns - whole, hn::Zero(kF)), to + r * to_stride + whole,
                columns - whole);
  }
}

// `count` tiles of `height` rows. Where the columns end within a vector, the tiles work on a copy.
HWY_INLINE void run_tiles(Pass& pass, int64_t row, int64_t height, int64_t count, int64_t width,
                          const Destination& origin) {
  const auto* by_vectors = pass.a_table || pass.taps > 1 ? kByVectors<true> : kByVectors<false>;
  const Tiles run = by_vectors[parts_of(width, kLanes) - 1][height - 1];
  const auto at = [&](int64_t r) {
    return Destination{origin.c + r * origin.c_stride, origin.c_stride,
                       origin.addend ? origin.addend + r * origin.addend_stride : nullptr, origin.addend_stride};
  };
  if (width % kLanes == 0) return run(pass, row, count, at(row));
  alignas(64) float copy[kTileRows * kPanelWidth] = {};
  for (; count > 0; --count, row += height) {
    const Destination to = at(row);
    if (to.addend != nullptr) copy_rows(to.addend, to.addend_stride, height, width, copy, kPanelWidth);
    run(pass, row, 1, {copy, kPanelWidth, to.addend ? copy : nullptr, kPanelWidth});
    copy_rows(copy, kPanelWidth, height, width, to.c, to.c_stride);
  }
}

bool is_resident(const Product& p) { return p.batches * p.taps * p.depth * p.columns <= kResidentFloats; }

// Some rows of a product, against one panel after the other.
class Band {
 public:
  Band(const Product& product, int64_t first_row, int64_t rows, bool prefetches)
      : p_(product),
        first_row_(first_row),
        tiles_(parts_of(rows, kTileRows)),
        height_(rows / tiles_),
        taller_(rows % tiles_),
        prefetches_(prefetches),
        slice_k_(p_.depth > kSliceDepth ? parts_of(parts_of(p_.depth, parts_of(p_.depth, kSliceDepth)), 16) * 16
                                        : larger(p_.depth, 1)),
        slice_taps_(p_.taps * p_.depth <= kSliceDepth ? p_.taps : larger(kSliceDepth / p_.depth, 1)),
        whole_step_(prefetch_step(kPanelWidth)),
        b_(product.b) {}

  void run() {
    // Tiles of two heights would each go through all the repeated panels, which only a cached b can afford.
    const bool may_repeat = p_.taps * p_.depth <= kSliceDepth && (taller_ == 0 || p_.b_is_cached || is_resident(p_));
    if (may_repeat && p_.batches > 1 && p_.columns <= kPanelWidth && p_.columns % kLanes == 0)
      return panel(0, 0, p_.batches, true);
    const int64_t whole = may_repeat ? p_.columns / kPanelWidth : 0;
    for (int64_t batch = 0; batch < p_.batches; ++batch) {
      if (whole > 0) panel(batch, 0, whole, false);
      for (int64_t column = whole * kPanelWidth; column < p_.columns; column += kPanelWidth)
        panel(batch, column, 1, false);
    }
  }

 private:
  // The tiles of a pass share the work of fetching the next slice.
  int64_t prefetch_step(int64_t width) const {
    return prefetches_ ? parts_of(width * 4 * (tiles_ < kManyTiles ? 1 : kManyTiles), tiles_ * parts_of(width, 16)) : 0;
  }

  void panel(int64_t batch, int64_t column, int64_t repeats, bool through_batch) {
    const Finish& finish = p_.finish;
    const int64_t width = smaller(kPanelWidth, p_.columns - column);
    const int64_t padded = parts_of(width, kLanes) * kLanes;
    alignas(64) float short_bias[kPanelWidth];
    const float* bias = finish.bias ? finish.bias + column : kNoBias;
    if (width < padded) {
      for (int64_t i = 0; i < padded; ++i) short_bias[i] = i < width ? bias[i] : 0;
      bias = short_bias;
    }
    Destination to = {p_.c + batch * p_.c_batch_stride + column, p_.c_stride,
                      finish.addend ? finish.addend + column : nullptr, finish.addend_stride};
    for (int64_t tap = 0; tap < p_.taps; tap += slice_taps_) {
      for (int64_t k = 0; k < larger(p_.depth, 1); k += slice_k_) {
        const int64_t taps = smaller(slice_taps_, p_.taps - tap);
        const int64_t depth = smaller(slice_k_, p_.depth - k);
        const int64_t floats = taps * depth * padded;
        // A lone tile reads each weight once, so a short lead is enough.
        const int64_t lead = !prefetches_ ? 0 : tiles_ == 1 ? 1024 : larger(floats, 1024);
        const bool is_last = tap + taps == p_.taps && k + depth == p_.depth;
        Pass pass = {.a = p_.a_table ? nullptr : p_.a + batch * p_.a_batch_stride + tap * p_.tap_stride + k,
                     .a_table = p_.a_table ? p_.a_table + tap : nullptr,
                     .a_stride = p_.a_table ? p_.taps : p_.a_stride,
                     .tap_stride = p_.tap_stride,
                     .first_k = k,
                     .depth = depth,
                     .taps = taps,
                     .b = b_,
                     .bias = bias,
                     .low = finish.low,
                     .high = finish.high,
                     .has_low = is_last && finish.low > -kInfinity,
                     .has_high = is_last && finish.high < kInfinity,
                     .prefetches_densely = prefetches_ && tiles_ < kManyTiles,
                     .prefetch = reinterpret_cast<uintptr_t>(b_) + lead * sizeof(float),
                     .prefetch_step = padded == kPanelWidth ? whole_step_ : prefetch_step(padded),
                     .repeats = repeats,
                     .a_step = through_batch ? p_.a_batch_stride : 0,
                     .b_step = floats,
                     .bias_step = through_batch || !finish.bias ? 0 : kPanelWidth,
                     .c_step = through_batch ? p_.c_batch_stride : kPanelWidth,
                     .zeros = p_.zeros};
        if (taller_ > 0) run_tiles(pass, first_row_, height_ + 1, taller_, width, to);
        run_tiles(pass, first_row_ + taller_ * (height_ + 1), height_, tiles_ - taller_, width, to);
        b_ += repeats * floats;
        bias = kNoBias;
        to.addend = to.c;
        to.addend_stride = to.c_stride;
      }
    }
  }

  const Product& p_;
  int64_t first_row_;
  // Tiles of nearly equal height: one of a row or two would wait on the latency of its few sums.
  int64_t tiles_;
  int64_t height_;
  int64_t taller_;
  bool prefetches_;
  int64_t slice_k_;
  int64_t slice_taps_;
  int64_t whole_step_;
  const float* b_;
};

}  // namespace

void multiply(const Product& given) {
  // Taps that follow each other in memory are one run.
  Product product = given;
  if (!given.a_table && given.tap_stride == given.depth && given.taps * given.depth <= kSliceDepth) {
    product.depth *= given.taps;
    product.taps = 1;
  }
  // With a small b, bands of rows that stay in the first-level cache write c in nearly the order of memory.
  const int64_t band = !is_resident(product)                ? product.rows
                       : product.taps * product.depth <= 96 ? 8 * kTileRows
                                                            : 4 * kTileRows;
  for (int64_t first = 0, rows = 0; first < product.rows; first += rows) {
    rows = product.rows - first < 2 * band ? product.rows - first : band;
    Band(product, first, rows, first == 0 && !product.b_is_cached).run();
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
