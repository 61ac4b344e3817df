#pragma once

#include "kernels/simd/target.h"

// Elementary functions, within a few units in the last place for every float. tools/fit_polynomials.py gives the coefficients.
namespace ortolan::engine::ORTOLAN_TARGET {

// The lowest power comes first.
template <class... Higher>
HWY_INLINE V polynomial(V x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

inline constexpr float kLog2e = 1.44269504F;
// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

// The integer n nearest to x / ln 2, and 2^(n + kShift).
template <int kShift>
struct Exponent {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  static constexpr float kRounder = 12582912.0F + 127 + kShift;

  HWY_INLINE explicit Exponent(V x) : biased(hn::MulAdd(x, splat(kLog2e), splat(kRounder))), n(biased - splat(kRounder)) {}

  HWY_INLINE V power() const { return hn::BitCast(kF, hn::ShiftLeft<23>(hn::BitCast(kI, biased))); }
  HWY_INLINE V remainder(V x) const { return hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x)); }

  V biased;
  V n;
};

// s * (e^r - 1) / r, for |r| <= ln 2 / 2.
HWY_INLINE V expm1_ratio(V r, float s = 1) {
  return polynomial(r, s, s * 0.499999934F, s * 0.166665205F, s * 0.0416683899F, s * 0.00836873557F, s * 0.00138145598F);
}

// e^x as fraction * power for x <= 0. With 2^64 moved from one to the other, both stay normal where the product is not.
struct Decay {
  static constexpr float kScale = 0x1p-64F;
  // Here the power is exactly zero. A product that underflowed instead would be slow on some processors.
  static constexpr float kFloor = -132.4F;

  HWY_INLINE Decay(const Exponent<64>& exponent, V r)
      : fraction(hn::MulAdd(expm1_ratio(r, kScale), r, splat(kScale))), power(exponent.power()) {}

  HWY_INLINE static Decay of(V x) {
    x = at_least(x, splat(kFloor));
    const Exponent<64> exponent(x);
    return {exponent, exponent.remainder(x)};
  }

  HWY_INLINE V value() const { return fraction * power; }
  HWY_INLINE V times(V factor) const { return factor * fraction * power; }

  V fraction;
  V power;
};

HWY_INLINE V minus_abs(V x) { return hn::Or(x, hn::SignBit(kF)); }

HWY_INLINE V exp(V x) {
  x = clamp(x, splat(-105), splat(89));
  const Exponent<0> exponent(x);
  const V r = exponent.remainder(x);
  // 2^n in two halves, since n runs past both ends of the normal range.
  const auto n = hn::BitCast(kI, exponent.biased) - hn::BitCast(kI, splat(Exponent<0>::kRounder));
  const auto half = hn::ShiftRight<1>(n);
  const auto power = [](auto e) ORTOLAN_INLINE_LAMBDA { return hn::BitCast(kF, hn::ShiftLeft<23>(e + hn::Set(kI, 127))); };
  return hn::MulAdd(expm1_ratio(r), r, splat(1)) * power(half) * power(n - half);
}

// For x below 88.
HWY_INLINE V expm1(V x) {
  x = at_least(x, splat(-20));
  const Exponent<0> exponent(x);
  const V r = exponent.remainder(x);
  return hn::MulAdd(expm1_ratio(r) * r, exponent.power(), exponent.power() - splat(1));
}

HWY_INLINE V log(V x) {
  const auto is_tiny = hn::Lt(x, splat(0x1p-126F));
  const auto root_half = hn::BitCast(kI, splat(0.707106781F));
  const auto bits = hn::BitCast(kI, hn::IfThenElse(is_tiny, x * splat(0x1p24F), x)) - root_half;
  const V n = hn::ConvertTo(kF, hn::ShiftRight<23>(bits)) - hn::IfThenElseZero(is_tiny, splat(24));
  const V f = hn::BitCast(kF, hn::And(bits, hn::Set(kI, 0x7fffff)) + root_half) - splat(1);
  const V series = polynomial(f, -0.5F, 0.333333317F, -0.25000821F, 0.200012269F, -0.166233573F, 0.14201758F, -0.131601824F,
                              0.12761577F, -0.0763449641F);
  V y = hn::MulAdd(n, splat(kLn2High), hn::MulAdd(f * f, series, n * splat(kLn2Low)) + f);
  y = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), y, x);
  y = hn::IfThenElse(hn::Eq(x, hn::Zero(kF)), splat(-kInfinity), y);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF)), hn::NaN(kF), y);
}

HWY_INLINE V tanh(V x) {
  const V e = expm1(at_most(hn::Abs(x + x), splat(20)));
  return hn::CopySign(e / (e + splat(2)), x);
}

HWY_INLINE V erf(V x) {
  const V a = at_most(hn::Abs(x), splat(4));
  const V near_zero = hn::MulAdd(a, polynomial(a * a, 0.128379166F, -0.376126258F, 0.112835852F, -0.0268538127F, 0.00518832895F,
                                               -0.00080102036F, 7.85389176e-05F), a);
  const V log_erfc = polynomial(a - splat(1), -1.84960552F, -2.63896682F, -0.843118336F, -0.0415006883F, 0.00989089203F,
                                -0.0018261633F, 0.000185574027F);
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, splat(1)), near_zero, splat(1) - Decay::of(log_erfc).value()), x);
}

HWY_INLINE V sigmoid(V x) {
  const V e = Decay::of(minus_abs(x)).value();
  return hn::IfNegativeThenElse(x, e, splat(1)) / (e + splat(1));
}

// x * sigmoid(z), where z has the sign of x and e is e^-|z|.
HWY_INLINE V gated(V x, const Decay& e) {
  return hn::IfNegativeThenElse(x, e.times(at_least(x, splat(Decay::kFloor))), x) / (e.value() + splat(1));
}

HWY_INLINE V silu(V x) { return gated(x, Decay::of(minus_abs(x))); }

HWY_INLINE V softplus(V x) {
  const V e = Decay::of(minus_abs(x)).value();
  const V sum = e + splat(1);
  const V lost = e - (sum - splat(1));
  return at_least(x, hn::Zero(kF)) + (log(sum) + lost / sum);
}

// a * b - product, where product is a * b rounded.
HWY_INLINE V product_error(V a, V b, V product) {
  if constexpr (HWY_NATIVE_FMA) return hn::MulSub(a, b, product);
  const V upper_bits = hn::BitCast(kF, hn::Set(kI, -4096));
  const V a_high = hn::And(a, upper_bits);
  const V b_high = hn::And(b, upper_bits);
  return (a_high * b_high - product) + a_high * (b - b_high) + (a - a_high) * b_high + (a - a_high) * (b - b_high);
}

// max(x, 0) - |x| * Phi(-|x|). The form x * (1 + erf) / 2 would lose the negative tail to cancellation.
HWY_INLINE V gelu(V x) {
  const V a = at_most(hn::Abs(x), splat(16.27F));
  const V minus_half = a * splat(-0.5F);
  const V z = a * minus_half;
  const Exponent<64> exponent(z);
  // The tail magnifies the rounding of z a hundredfold, so the product goes into the remainder unrounded.
  const V r = HWY_NATIVE_FMA ? hn::NegMulAdd(exponent.n, splat(kLn2Low), hn::MulAdd(a, minus_half, exponent.n * splat(-kLn2High)))
                             : exponent.remainder(z) + product_error(a, minus_half, z);
  const Decay density(exponent, r);
  const V mills = polynomial(a, 0.5F, 0.437594985F, 0.182690145F, 0.0404418126F, 0.00408560141F) /
                  polynomial(a, 1.0F, 1.67307481F, 1.20029693F, 0.468024973F, 0.10137917F, 0.0102409615F);
  return hn::NegMulAdd(a * density.power, mills * density.fraction, at_least(x, hn::Zero(kF)));
}

// x * sigmoid(z) with z = 2 * sqrt(2 / pi) * (x + 0.044715 * x^3), carried in two floats for the same reason.
HWY_INLINE V gelu_tanh(V x) {
  constexpr double kLinear = -1.5957691216057308;
  constexpr double kCubic = kLinear * 0.044715;
  const auto high = [](double c) ORTOLAN_INLINE_LAMBDA { return splat(static_cast<float>(c)); };
  const auto low = [](double c) ORTOLAN_INLINE_LAMBDA { return splat(static_cast<float>(c - static_cast<float>(c))); };
  const V a = at_most(hn::Abs(x), splat(11.68F));
  const V square = a * a;
  const V cubic = square * high(kCubic);
  const V slope = cubic + high(kLinear);
  const V slope_error = (hn::Min(cubic, high(kLinear)) - slope) + hn::Max(cubic, high(kLinear)) + product_error(square, high(kCubic), cubic) +
                        hn::MulAdd(product_error(a, a, square), high(kCubic), hn::MulAdd(square, low(kCubic), low(kLinear)));
  const V z = a * slope;
  const Exponent<64> exponent(z);
  return gated(x, Decay(exponent, exponent.remainder(z) + hn::MulAdd(a, slope_error, product_error(a, slope, z))));
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
