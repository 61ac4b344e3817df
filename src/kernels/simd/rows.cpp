#include "kernels/simd/math.h"

// Reductions, and the row-by-row parts of softmax and the norms.
namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// Float sums of this many terms add up in a double, so that the error does not grow with the length.
constexpr int64_t kTermsPerSum = 2048;

// Access to one vector of a row: a whole one, or the last few lanes.
struct Whole {
  int64_t at;

  HWY_INLINE V read(const float* row, V /*rest*/) const { return load(row + at); }
  HWY_INLINE void write(V value, float* row) const { store(value, row + at); }
  HWY_INLINE V only(V value, V /*rest*/) const { return value; }
};

struct Partial {
  int64_t at;
  int64_t count;

  HWY_INLINE V read(const float* row, V rest) const { return load_first(row + at, count, rest); }
  HWY_INLINE void write(V value, float* row) const { store_first(value, row + at, count); }
  HWY_INLINE V only(V value, V rest) const { return hn::IfThenElse(hn::FirstN(kF, count), value, rest); }
};

// Calls body(access, chain), where chains take turns so that consecutive vectors do not wait for each other.
template <int kChains, class Body>
HWY_INLINE void sweep(int64_t begin, int64_t end, const Body& body) {
  int64_t i = begin;
  for (; i + kChains * kLanes <= end; i += kChains * kLanes) {
    ORTOLAN_UNROLL for (int chain = 0; chain < kChains; ++chain) body(Whole{i + chain * kLanes}, chain);
  }
  for (; i + kLanes <= end; i += kLanes) body(Whole{i}, 0);
  if (i < end) body(Partial{i, end - i}, 0);
}

template <int kChains, class Term>
HWY_INLINE double sum_of(int64_t count, const Term& term) {
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kTermsPerSum) {
    V sums[kChains];
    ORTOLAN_UNROLL for (V& sum : sums) sum = hn::Zero(kF);
    sweep<kChains>(begin, smaller(begin + kTermsPerSum, count),
                   [&](auto lanes, int chain) ORTOLAN_INLINE_LAMBDA { sums[chain] += term(lanes); });
    ORTOLAN_UNROLL for (int chain = 1; chain < kChains; ++chain) sums[0] += sums[chain];
    total += hn::ReduceSum(kF, sums[0]);
  }
  return total;
}

HWY_INLINE double sum_of(const float* x, int64_t count) {
  return sum_of<4>(count, [&](auto lanes) ORTOLAN_INLINE_LAMBDA { return lanes.read(x, hn::Zero(kF)); });
}

template <Reduction kKind>
constexpr float kNeutral = kKind == Reduction::Sum   ? 0
                           : kKind == Reduction::Max ? -kInfinity
                                                     : kInfinity;

template <Reduction kKind>
HWY_INLINE V merge(V a, V b) {
  return kKind == Reduction::Sum ? a + b : kKind == Reduction::Max ? max_or_nan(a, b) : min_or_nan(a, b);
}

template <Reduction kKind>
float extreme_of(const float* x, int64_t count) {
  const V neutral = splat(kNeutral<kKind>);
  V best[4] = {neutral, neutral, neutral, neutral};
  // NaN is looked for on the side, so that no step waits for that.
  auto met_nan = hn::IsNaN(neutral);
  const auto better = [](V a, V b)
                          ORTOLAN_INLINE_LAMBDA { return kKind == Reduction::Max ? at_least(a, b) : at_most(a, b); };
  sweep<4>(0, count, [&](auto lanes, int chain) ORTOLAN_INLINE_LAMBDA {
    const V values = lanes.read(x, neutral);
    met_nan = hn::Or(met_nan, hn::IsNaN(values));
    best[chain] = better(best[chain], values);
  });
  if (!hn::AllFalse(kF, met_nan)) return __builtin_nanf("");
  const V all = better(better(best[0], best[1]), better(best[2], best[3]));
  return kKind == Reduction::Max ? hn::ReduceMax(kF, all) : hn::ReduceMin(kF, all);
}

template <Reduction kKind>
void columns_of(const float* x, int64_t stride, int64_t rows, int64_t columns, float* out) {
  constexpr int64_t kBand = 16;
  constexpr int64_t kWidth = 512;
  const V neutral = splat(kNeutral<kKind>);
  // Halving long columns keeps the rounding error logarithmic in their length.
  if (rows > kBand * kBand) {
    float lower[kWidth];
    for (int64_t column = 0; column < columns; column += kWidth) {
      const int64_t width = smaller(kWidth, columns - column);
      float* upper = out + column;
      columns_of<kKind>(x + column, stride, rows / 2, width, upper);
      columns_of<kKind>(x + column + rows / 2 * stride, stride, rows - rows / 2, width, lower);
      sweep<1>(0, width, [&](auto lanes, int) {
        lanes.write(merge<kKind>(lanes.read(upper, neutral), lanes.read(lower, neutral)), upper);
      });
    }
    return;
  }
  const auto merged = [](V a, V b) ORTOLAN_INLINE_LAMBDA { return merge<kKind>(a, b); };
  for (int64_t band = 0; band < larger(rows, 1); band += kBand) {
    const int64_t end = smaller(band + kBand, rows);
    int64_t column = 0;
    for (; column + kBundled * kLanes <= columns; column += kBundled * kLanes) {
      Bundle<V> result = {neutral, neutral, neutral, neutral};
      for (int64_t row = band; row < end; ++row) result = each(merged, result, load_bundle(x + row * stride + column));
      store(band == 0 ? result : each(merged, result, load_bundle(out + column)), out + column);
    }
    sweep<1>(column, columns, [&](auto lanes, int) ORTOLAN_INLINE_LAMBDA {
      V result = neutral;
      for (int64_t row = band; row < end; ++row) result = merge<kKind>(result, lanes.read(x + row * stride, neutral));
      lanes.write(band == 0 ? result : merge<kKind>(result, lanes.read(out, neutral)), out);
    });
  }
}

}  // namespace

float reduce_row(Reduction reduction, const float* x, int64_t count) {
  if (reduction == Reduction::Sum) return static_cast<float>(sum_of(x, count));
  return reduction == Reduction::Max ? extreme_of<Reduction::Max>(x, count) : extreme_of<Reduction::Min>(x, count);
}

void reduce_columns(Reduction reduction, const float* x, int64_t stride, int64_t rows, int64_t columns, float* out) {
  switch (reduction) {
    case Reduction::Sum: return columns_of<Reduction::Sum>(x, stride, rows, columns, out);
    case Reduction::Max: return columns_of<Reduction::Max>(x, stride, rows, columns, out);
    case Reduction::Min: return columns_of<Reduction::Min>(x, stride, rows, columns, out);
  }
}

float scale_and_max(const float* x, float scale, const float* bias, int64_t count, float* out) {
  const V lowest = splat(-kInfinity);
  V best[2] = {lowest, lowest};
  sweep<2>(0, count, [&](auto lanes, int chain) ORTOLAN_INLINE_LAMBDA {
    V y = lanes.read(x, lowest) * splat(scale);
    if (bias != nullptr) y += lanes.read(bias, lowest);
    lanes.write(y, out);
    best[chain] = at_least(best[chain], lanes.only(y, lowest));
  });
  return hn::ReduceMax(kF, hn::Max(best[0], best[1]));
}

int64_t length_above(const float* x, float bound, int64_t count) {
  for (; count >= kLanes; count -= kLanes) {
    const intptr_t last = hn::FindLastTrue(kF, hn::Not(hn::Le(load(x + count - kLanes), splat(bound))));
    if (last >= 0) return count - kLanes + last + 1;
  }
  while (count > 0 && x[count - 1] <= bound) --count;
  return count;
}

float exp_and_sum(const float* x, float largest, int64_t count, float* out) {
  const V shift = splat(largest);
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = smaller(i + kTermsPerSum, count);
    V sum = hn::Zero(kF);
    for (; i + kBundled * kLanes <= end; i += kBundled * kLanes) {
      const Bundle<V> y = Decay<Bundle<V>>::of(load_bundle(x + i) - shift).value();
      store(y, out + i);
      sum += (y.part[0] + y.part[1]) + (y.part[2] + y.part[3]);
    }
    sweep<1>(i, end, [&](auto lanes, int) ORTOLAN_INLINE_LAMBDA {
      const V y = Decay<V>::of(lanes.read(x, shift) - shift).value();
      lanes.write(y, out);
      sum += lanes.only(y, hn::Zero(kF));
    });
    total += hn::ReduceSum(kF, sum);
    i = end;
  }
  return static_cast<float>(total);
}

void affine(const float* x, float scale, float offset, int64_t count, float* out) {
  sweep<2>(0, count, [&](auto lanes, int) ORTOLAN_INLINE_LAMBDA {
    lanes.write(hn::MulAdd(lanes.read(x, hn::Zero(kF)), splat(scale), splat(offset)), out);
  });
}

Moments moments(const float* x, int64_t count, bool centred) {
  const double share = 1.0 / static_cast<double>(count);
  const float mean = centred ? static_cast<float>(sum_of(x, count) * share) : 0;
  const V centre = splat(mean);
  V drift[4] = {hn::Zero(kF), hn::Zero(kF), hn::Zero(kF), hn::Zero(kF)};
  double squares = 0;
  for (int64_t begin = 0; begin < count; begin += kTermsPerSum) {
    V sums[4] = {hn::Zero(kF), hn::Zero(kF), hn::Zero(kF), hn::Zero(kF)};
    sweep<4>(begin, smaller(begin + kTermsPerSum, count), [&](auto lanes, int chain) ORTOLAN_INLINE_LAMBDA {
      const V distance = lanes.only(lanes.read(x, centre) - centre, hn::Zero(kF));
      drift[chain] += distance;
      sums[chain] = hn::MulAdd(distance, distance, sums[chain]);
    });
    squares += hn::ReduceSum(kF, (sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  const double remainder = centred ? hn::ReduceSum(kF, (drift[0] + drift[1]) + (drift[2] + drift[3])) * share : 0;
  const double variance = squares * share - remainder * remainder;
  return {mean, static_cast<float>(remainder), variance < 0 ? 0 : variance};
}

void normalize(const float* x, const Moments& moments, float factor, const float* scale, const float* bias,
               int64_t count, float* out) {
  const V mean = splat(moments.mean);
  const V remainder = splat(moments.mean_remainder);
  sweep<2>(0, count, [&](auto lanes, int) ORTOLAN_INLINE_LAMBDA {
    V y = (lanes.read(x, mean) - mean - remainder) * splat(factor);
    if (scale != nullptr) y *= lanes.read(scale, mean);
    if (bias != nullptr) y += lanes.read(bias, mean);
    lanes.write(y, out);
  });
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
