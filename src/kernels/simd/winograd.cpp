#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

struct Polynomial {
  int degree = 0;
  float coefficient[8] = {1};
};

// The product of (x - p) over the finite points, without one pair (or none, for -1) and with or without zero.
consteval Polynomial vanishing(const WinogradScheme& scheme, int without_pair, bool with_zero) {
  Polynomial product;
  const auto times = [&](int power, float constant) {
    product.degree += power;
    for (int i = product.degree; i >= 0; --i) {
      product.coefficient[i] = product.coefficient[i] * constant + (i >= power ? product.coefficient[i - power] : 0);
    }
  };
  for (int i = 0; i < scheme.pairs(); ++i) {
    if (i != without_pair) times(2, -scheme.pair[i] * scheme.pair[i]);
  }
  if (with_zero) times(1, 0);
  return product;
}

// All these polynomials are monic, and either even or odd.
template <Polynomial kP>
HWY_INLINE V apply(const V* d) {
  V sum = d[kP.degree];
  ORTOLAN_UNROLL for (int i = kP.degree - 2; i >= 0; i -= 2) sum = hn::MulAdd(splat(kP.coefficient[i]), d[i], sum);
  return sum;
}

template <WinogradScheme kS, int kPair = 0>
HWY_INLINE void to_points(const V* d, V* points) {
  constexpr bool kHasZero = kS.first_pair() == 1;
  if constexpr (kPair < kS.pairs()) {
    constexpr Polynomial kOthers = vanishing(kS, kPair, kHasZero);
    const V shared = apply<kOthers>(d + 1);
    const V signed_part = apply<kOthers>(d);
    points[kS.first_pair() + 2 * kPair] = hn::MulAdd(splat(kS.pair[kPair]), signed_part, shared);
    points[kS.first_pair() + 2 * kPair + 1] = hn::NegMulAdd(splat(kS.pair[kPair]), signed_part, shared);
    to_points<kS, kPair + 1>(d, points);
  } else {
    if constexpr (kHasZero) points[0] = apply<vanishing(kS, -1, false)>(d);
    points[kS.points() - 1] = apply<vanishing(kS, -1, kHasZero)>(d);
  }
}

template <WinogradScheme kS>
HWY_INLINE void from_points(const V* points, V* y) {
  constexpr int kPairs = kS.pairs();
  ORTOLAN_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
    const V* both = points + kS.first_pair() + 2 * pair;
    const V parts[2] = {both[0] + both[1], both[0] - both[1]};
    y[0] = pair == 0 ? parts[0] : y[0] + parts[0];
    float power = 1;
    ORTOLAN_UNROLL for (int i = 1; i < kS.outputs; ++i) {
      power *= kS.pair[pair];
      y[i] = pair == 0 ? parts[i % 2] * splat(power) : hn::MulAdd(parts[i % 2], splat(power), y[i]);
    }
  }
  if constexpr (kS.first_pair() == 1) y[0] += points[0];
  y[kS.outputs - 1] += points[kS.points() - 1];
}

template <WinogradForm kForm>
bool input_tile(const float* const* pixels, int64_t channels, float* out, int64_t point_stride) {
  constexpr WinogradScheme kS = scheme_of(kForm);
  constexpr int kPoints = kS.points();
  constexpr int kRows = is_square(kForm) ? kPoints : 1;
  // Between them, the first and the last point depend on every input.
  V witness = hn::Zero(kF);
  for_each_vector(channels, [&](int64_t c) ORTOLAN_INLINE_LAMBDA {
    V half[kPoints][kRows];
    ORTOLAN_UNROLL for (int column = 0; column < kPoints; ++column) {
      V d[kRows];
      ORTOLAN_UNROLL for (int row = 0; row < kRows; ++row) d[row] = load(pixels[row * kPoints + column] + c);
      if constexpr (kRows == 1) {
        half[column][0] = d[0];
      } else {
        to_points<kS>(d, half[column]);
      }
    }
    float* to = out + c;
    ORTOLAN_UNROLL for (int row = 0; row < kRows; ++row) {
      V d[kPoints];
      V points[kPoints];
      ORTOLAN_UNROLL for (int column = 0; column < kPoints; ++column) d[column] = half[column][row];
      to_points<kS>(d, points);
      ORTOLAN_UNROLL for (int column = 0; column < kPoints; ++column, to += point_stride) store(points[column], to);
      if (row % (kPoints - 1) == 0) witness += hn::Abs(points[0]) + hn::Abs(points[kPoints - 1]);
    }
  });
  return hn::AllTrue(kF, hn::Lt(witness, splat(1e20F)));
}

template <WinogradForm kForm>
void output_tile(const float* in, int64_t point_stride, int64_t channels, const WinogradTile& tile) {
  constexpr WinogradScheme kS = scheme_of(kForm);
  constexpr int kPoints = kS.points();
  constexpr int kRows = is_square(kForm) ? kS.outputs : 1;
  const Finish& finish = tile.finish;
  const bool clamps = finish.low > -kInfinity || finish.high < kInfinity;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t c = smaller(next, channels - kLanes);
    V half[kPoints][kRows];
    ORTOLAN_UNROLL for (int column = 0; column < kPoints; ++column) {
      if constexpr (kRows == 1) {
        half[column][0] = load(in + column * point_stride + c);
      } else {
        V points[kPoints];
        ORTOLAN_UNROLL for (int row = 0; row < kPoints; ++row) points[row] =
            load(in + (row * kPoints + column) * point_stride + c);
        from_points<kS>(points, half[column]);
      }
    }
    const V bias = finish.bias ? load(finish.bias + c) : hn::Zero(kF);
    ORTOLAN_UNROLL for (int row = 0; row < kRows; ++row) {
      if (row >= tile.rows) break;
      V points[kPoints];
      V y[kS.outputs];
      ORTOLAN_UNROLL for (int column = 0; column < kPoints; ++column) points[column] = half[column][row];
      from_points<kS>(points, y);
      ORTOLAN_UNROLL for (int column = 0; column < kS.outputs; ++column) {
        if (column >= tile.columns) break;
        float* to = tile.out + row * tile.row_stride + column * tile.column_stride + c;
        V result = y[column] + bias;
        if (finish.addend)
          result += load(finish.addend + row * tile.addend_row_stride + column * finish.addend_stride + c);
        if (clamps) result = clamp(result, splat(finish.low), splat(finish.high));
        // The last vector overlaps finished lanes, whose addend may be gone.
        if (HWY_UNLIKELY(c < next)) result = hn::IfThenElse(hn::FirstN(kF, next - c), load(to), result);
        store(result, to);
      }
    }
  }
}

}  // namespace

bool winograd_input(WinogradForm form, const float* const* pixels, int64_t channels, float* points,
                    int64_t point_stride) {
  using enum WinogradForm;
  constexpr decltype(&input_tile<Square2x3>) kByForm[] = {
      input_tile<Square2x3>, input_tile<Square4x3>, input_tile<Square2x5>, input_tile<Line4x3>, input_tile<Line4x4>};
  return kByForm[static_cast<int>(form)](pixels, channels, points, point_stride);
}

void winograd_output(WinogradForm form, const float* points, int64_t point_stride, int64_t channels,
                     const WinogradTile& tile) {
  using enum WinogradForm;
  constexpr decltype(&output_tile<Square2x3>) kByForm[] = {output_tile<Square2x3>, output_tile<Square4x3>,
                                                           output_tile<Square2x5>, output_tile<Line4x3>,
                                                           output_tile<Line4x4>};
  kByForm[static_cast<int>(form)](points, point_stride, channels, tile);
}

void combine(const float* const* sources, const float* factors, int terms, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    V sum = hn::Zero(kF);
    for (int j = 0; j < terms; ++j) sum = hn::MulAdd(splat(factors[j]), load(sources[j] + i), sum);
    store(sum, out + i);
  }
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
