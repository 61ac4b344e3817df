#include "kernels/simd/target.h"

// Products of one row with a matrix. A tile of one row would wait on the latency of its few sums.
namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

template <int kVectors, bool kPrefetches>
HWY_INLINE void row_times_panel(const Product& p, const float* b, int64_t column) {
  constexpr int kChains = 4;
  constexpr int kWidth = kVectors * kLanes;
  V sums[kChains][kVectors];
  ORTOLAN_UNROLL for (int i = 0; i < kChains * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(kF);
  const auto step = [&](int chain, float x) ORTOLAN_INLINE_LAMBDA {
    ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[chain][v] =
        hn::MulAdd(splat(x), load(b + v * kLanes), sums[chain][v]);
    b += kWidth;
  };
  const float* a = p.a;
  const float* const end = a + p.depth;
  for (; end - a >= kChains; a += kChains) {
    ORTOLAN_UNROLL for (int line = 0; line < (kPrefetches ? kChains * kWidth : 0); line += 16)
        __builtin_prefetch(beyond(b, 4096 + 4 * line), 0, 2);
    ORTOLAN_UNROLL for (int chain = 0; chain < kChains; ++chain) step(chain, a[chain]);
  }
  for (; a != end; ++a) step(0, *a);
  ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v, column += kLanes) {
    const int64_t count = v + 1 < kVectors ? kLanes : p.columns - column;
    V sum = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
    if (p.finish.bias) sum += load_some(p.finish.bias + column, count);
    if (p.finish.addend) sum += load_some(p.finish.addend + column, count);
    sum = clamp(sum, splat(p.finish.low), splat(p.finish.high));
    count >= kLanes ? store(sum, p.c + column) : store_first(sum, p.c + column, count);
  }
}

template <int kVectors>
HWY_INLINE void row_times_last_panel(const Product& p, int64_t column) {
  if constexpr (kVectors > 0) {
    if (p.columns - column <= (kVectors - 1) * kLanes) return row_times_last_panel<kVectors - 1>(p, column);
    row_times_panel<kVectors, false>(p, p.b + column * p.depth, column);
  }
}

template <int kVectors>
HWY_INLINE void weigh_part(const float* weights, const float* rows, int64_t stride, int64_t count, bool adds,
                           float* out) {
  V sums[kVectors];
  ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = adds ? load(out + v * kLanes) : hn::Zero(kF);
  for (int64_t i = 0; i < count; ++i) {
    ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] =
        hn::MulAdd(splat(weights[i]), load(rows + i * stride + v * kLanes), sums[v]);
  }
  ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[v], out + v * kLanes);
}

HWY_INLINE void weigh_band(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t width,
                           bool adds, float* out) {
  int64_t i = 0;
  for (; i + 8 * kLanes <= width; i += 8 * kLanes) weigh_part<8>(weights, rows + i, stride, count, adds, out + i);
  for (; i + 4 * kLanes <= width; i += 4 * kLanes) weigh_part<4>(weights, rows + i, stride, count, adds, out + i);
  for (; i + kLanes <= width; i += kLanes) weigh_part<1>(weights, rows + i, stride, count, adds, out + i);
  if (i == width) return;
  V sum = hn::LoadN(kF, out + i, adds ? width - i : 0);
  for (int64_t row = 0; row < count; ++row)
    sum = hn::MulAdd(splat(weights[row]), hn::LoadN(kF, rows + row * stride + i, width - i), sum);
  store_first(sum, out + i, width - i);
}

// The sum of each of four vectors.
template <class D>
HWY_INLINE auto sums_of_four(D d, hn::Vec<D> a, hn::Vec<D> b, hn::Vec<D> c, hn::Vec<D> e) {
  const auto front = hn::InterleaveLower(d, a, c) + hn::InterleaveUpper(d, a, c);
  const auto back = hn::InterleaveLower(d, b, e) + hn::InterleaveUpper(d, b, e);
  const auto blocks = hn::InterleaveLower(d, front, back) + hn::InterleaveUpper(d, front, back);
  const auto halved = [](auto whole, auto x) ORTOLAN_INLINE_LAMBDA {
    const hn::Half<decltype(whole)> half;
    return hn::LowerHalf(half, x) + hn::UpperHalf(half, x);
  };
  if constexpr (hn::MaxLanes(D()) == 16) {
    return halved(hn::Half<D>(), halved(d, blocks));
  } else if constexpr (hn::MaxLanes(D()) == 8) {
    return halved(d, blocks);
  } else {
    return blocks;
  }
}

}  // namespace

void multiply_row(const Product& p) {
  int64_t column = 0;
  for (; column + kPanelWidth <= p.columns; column += kPanelWidth) {
    const float* panel = p.b + column * p.depth;
    p.b_is_cached ? row_times_panel<kPanelVectors, false>(p, panel, column)
                  : row_times_panel<kPanelVectors, true>(p, panel, column);
  }
  row_times_last_panel<kPanelVectors>(p, column);
}

void weigh_rows(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t width, float* out) {
  // Long rows are read a few at a time from end to end, which the processor can prefetch.
  const int64_t band = width > 16 * kLanes ? 4 : count;
  int64_t first = 0;
  do {
    weigh_band(weights + first, rows + first * stride, stride, smaller(band, count - first), width, first > 0, out);
    first += band;
  } while (first < count);
}

void dot_rows(const float* x, const float* rows, int64_t stride, int64_t count, int64_t depth, float* out) {
  const hn::FixedTag<float, 4> four;
  for (int64_t first = 0; first < count; first += 4) {
    const float* row[4];
    V sums[4];
    ORTOLAN_UNROLL for (int r = 0; r < 4; ++r) {
      row[r] = rows + smaller(first + r, count - 1) * stride;
      sums[r] = hn::Zero(kF);
    }
    const auto step = [&](const auto& part) ORTOLAN_INLINE_LAMBDA {
      const V factors = part(x);
      ORTOLAN_UNROLL for (int r = 0; r < 4; ++r) sums[r] = hn::MulAdd(factors, part(row[r]), sums[r]);
    };
    int64_t k = 0;
    for (; k + kLanes <= depth; k += kLanes)
      step([&](const float* from) ORTOLAN_INLINE_LAMBDA { return load(from + k); });
    if (k < depth) step([&](const float* from) ORTOLAN_INLINE_LAMBDA { return hn::LoadN(kF, from + k, depth - k); });
    const auto dots = sums_of_four(kF, sums[0], sums[1], sums[2], sums[3]);
    first + 4 <= count ? hn::StoreU(dots, four, out + first) : hn::StoreN(dots, four, out + first, count - first);
  }
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
