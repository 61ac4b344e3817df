#pragma once

#include "kernels/simd/bundle.h"

// Elementary functions of a vector or a bundle, within a few units in the last place for every float.
// tools/fit_polynomials.py gives the coefficients.
namespace ortolan::engine::ORTOLAN_TARGET {

// The lowest power comes first.
template <class X, class... Higher>
HWY_INLINE auto polynomial(X x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return mul_add(polynomial(x, higher...), x, splat(constant));
  }
}

inline constexpr float kLog2e = 1.44269504F;
// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

// The integer n nearest to x / ln 2, and 2^(n + kShift).
template <int kShift, class X>
struct Exponent {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  static constexpr float kRounder = 12582912.0F + 127 + kShift;

  HWY_INLINE explicit Exponent(X x) : biased(mul_add(x, splat(kLog2e), splat(kRounder))), n(biased - splat(kRounder)) {}

  HWY_INLINE X power() const { return bits_as(kF, into_exponent(bits_as(kI, biased))); }
  HWY_INLINE X remainder(X x) const { return neg_mul_add(n, splat(kLn2Low), neg_mul_add(n, splat(kLn2High), x)); }

  X biased;
  X n;
};

// s * (e^r - 1) / r, for |r| <= ln 2 / 2.
template <class X>
HWY_INLINE X expm1_ratio(X r, float s = 1) {
  return polynomial(r, s, s * 0.499999934F, s * 0.166665205F, s * 0.0416683899F, s * 0.00836873557F,
                    s * 0.00138145598F);
}

// e^x as fraction * power for x <= 0. With 2^64 moved from one to the other, both stay normal where the product is not.
template <class X>
struct Decay {
  static constexpr float kScale = 0x1p-64F;
  // Here the power is exactly zero. A product that underflowed instead would be slow on some processors.
  static constexpr float kFloor = -132.4F;

  HWY_INLINE Decay(const Exponent<64, X>& exponent, X r)
      : fraction(mul_add(expm1_ratio(r, kScale), r, splat(kScale))), power(exponent.power()) {}

  HWY_INLINE static Decay of(X x) {
    x = raised_to(x, splat(kFloor));
    const Exponent<64, X> exponent(x);
    return {exponent, exponent.remainder(x)};
  }

  HWY_INLINE X value() const { return fraction * power; }
  HWY_INLINE X times(X factor) const { return factor * power * fraction; }

  X fraction;
  X power;
};

template <class X>
HWY_INLINE X minus_abs(X x) {
  return x | hn::SignBit(kF);
}

template <class X>
HWY_INLINE X exp(X x) {
  x = lowered_to(raised_to(x, splat(-105)), splat(89));
  const Exponent<0, X> exponent(x);
  const X r = exponent.remainder(x);
  // 2^n in two halves, since n runs past both ends of the normal range.
  const auto n = bits_as(kI, exponent.biased) - bits_as(kI, splat(Exponent<0, X>::kRounder));
  const auto half = halved(n);
  const auto power = [](auto e) ORTOLAN_INLINE_LAMBDA { return bits_as(kF, into_exponent(e + hn::Set(kI, 127))); };
  return mul_add(expm1_ratio(r), r, splat(1)) * power(half) * power(n - half);
}

// For x below 88.
template <class X>
HWY_INLINE X expm1(X x) {
  x = raised_to(x, splat(-20));
  const Exponent<0, X> exponent(x);
  const X r = exponent.remainder(x);
  return mul_add(expm1_ratio(r) * r, exponent.power(), exponent.power() - splat(1));
}

template <class X>
HWY_INLINE X log(X x) {
  const auto is_tiny = x < splat(0x1p-126F);
  const auto root_half = bits_as(kI, splat(0.707106781F));
  const auto bits = bits_as(kI, choose(is_tiny, x * splat(0x1p24F), x)) - root_half;
  const X n = convert_to(kF, out_of_exponent(bits)) - choose(is_tiny, splat(24), splat(0));
  const X f = bits_as(kF, (bits & hn::Set(kI, 0x7fffff)) + root_half) - splat(1);
  const X series = polynomial(f, -0.5F, 0.333333317F, -0.25000821F, 0.200012269F, -0.166233573F, 0.14201758F,
                              -0.131601824F, 0.12761577F, -0.0763449641F);
  X y = mul_add(n, splat(kLn2High), mul_add(f * f, series, n * splat(kLn2Low)) + f);
  y = choose(x < splat(kInfinity), y, x);
  y = choose(is_equal(x, hn::Zero(kF)), splat(-kInfinity), y);
  return choose(x < hn::Zero(kF), hn::NaN(kF), y);
}

template <class X>
HWY_INLINE X tanh(X x) {
  x = lowered_to(raised_to(x + x, splat(-20)), splat(20));
  const Exponent<0, X> exponent(x);
  // One part of ln 2 will do: where its error grows, the result hardly depends on it.
  const X r = neg_mul_add(exponent.n, splat(kLn2High + kLn2Low), x);
  // In this form, e^x - 1 keeps the sign of zero.
  const X e = mul_sub(expm1_ratio(r) * r, exponent.power(), splat(1) - exponent.power());
  return e / (e + splat(2));
}

template <class X>
HWY_INLINE X erf(X x) {
  const X a = lowered_to(magnitude(x), splat(4));
  const X near_zero = mul_add(a,
                              polynomial(a * a, 0.128379166F, -0.376126258F, 0.112835852F, -0.0268538127F,
                                         0.00518832895F, -0.00080102036F, 7.85389176e-05F),
                              a);
  const X log_erfc = polynomial(a - splat(1), -1.84960552F, -2.63896682F, -0.843118336F, -0.0415006883F, 0.00989089203F,
                                -0.0018261633F, 0.000185574027F);
  return with_sign_of(choose(a < splat(1), near_zero, splat(1) - Decay<X>::of(log_erfc).value()), x);
}

// x * sigmoid(z), where z has the sign of x and e is e^-|z|. At minus infinity it is NaN, as that product is.
template <class X>
HWY_INLINE X gated(X x, const Decay<X>& e) {
  return if_negative(x, e.times(x), x) / (e.value() + splat(1));
}

// numerator / (1 + e^-x). Where e^-x leaves the range of floats, which is rare, `tail()` gives the result. Either way a
// lane's result does not depend on its neighbours.
template <class X, class Tail>
HWY_INLINE X logistic(auto numerator, X x, const Tail& tail) {
  const V limit = splat(87);
  const X minus_x = splat(0) - x;
  const Exponent<0, X> exponent(minus_x);
  const X r = exponent.remainder(minus_x);
  const X result = numerator / mul_add(mul_add(expm1_ratio(r), r, splat(1)), exponent.power(), splat(1));
  if (HWY_LIKELY(hn::AllTrue(kF, largest_part(magnitude(x)) < limit))) return result;
  return choose(magnitude(x) < limit, result, tail());
}

template <class X>
HWY_INLINE X sigmoid(X x) {
  return logistic(splat(1), x, [&] { return choose(splat(0) < x, splat(1), Decay<X>::of(x).value()); });
}

template <class X>
HWY_INLINE X silu(X x) {
  return logistic(x, x, [&] { return gated(x, Decay<X>::of(minus_abs(x))); });
}

template <class X>
HWY_INLINE X softplus(X x) {
  const X e = Decay<X>::of(minus_abs(x)).value();
  const X sum = e + splat(1);
  const X lost = e - (sum - splat(1));
  return raised_to(x, hn::Zero(kF)) + (log(sum) + lost / sum);
}

// a * b - product, where product is a * b rounded.
template <class X>
HWY_INLINE X product_error(X a, auto b, X product) {
  if constexpr (HWY_NATIVE_FMA) return mul_sub(a, b, product);
  const V upper_bits = bits_as(kF, hn::Set(kI, -4096));
  const X a_high = a & upper_bits;
  const auto b_high = b & upper_bits;
  return (a_high * b_high - product) + a_high * (b - b_high) + (a - a_high) * b_high + (a - a_high) * (b - b_high);
}

// max(x, 0) - |x| * Phi(-|x|). The form x * (1 + erf) / 2 would lose the negative tail to cancellation.
template <class X>
HWY_INLINE X gelu(X x) {
  const X a = lowered_to(magnitude(x), splat(16.27F));
  const X minus_half = a * splat(-0.5F);
  const X z = a * minus_half;
  const Exponent<64, X> exponent(z);
  // The tail magnifies the rounding of z a hundredfold, so the product goes into the remainder unrounded.
  const X r = HWY_NATIVE_FMA
                  ? neg_mul_add(exponent.n, splat(kLn2Low), mul_add(a, minus_half, exponent.n * splat(-kLn2High)))
                  : exponent.remainder(z) + product_error(a, minus_half, z);
  const Decay<X> density(exponent, r);
  const X mills = polynomial(a, 0.5F, 0.437594985F, 0.182690145F, 0.0404418126F, 0.00408560141F) /
                  polynomial(a, 1.0F, 1.67307481F, 1.20029693F, 0.468024973F, 0.10137917F, 0.0102409615F);
  // This maximum is NaN at minus infinity, as the product that defines the function is.
  return neg_mul_add(a * density.power, mills * density.fraction, x - lowered_to(x, hn::Zero(kF)));
}

// x * sigmoid(z) with z = 2 * sqrt(2 / pi) * (x + 0.044715 * x^3), carried in two floats for the same reason.
template <class X>
HWY_INLINE X gelu_tanh(X x) {
  constexpr double kLinear = -1.5957691216057308;
  constexpr double kCubic = kLinear * 0.044715;
  const auto high = [](double c) ORTOLAN_INLINE_LAMBDA { return splat(static_cast<float>(c)); };
  const auto low = [](double c) ORTOLAN_INLINE_LAMBDA { return splat(static_cast<float>(c - static_cast<float>(c))); };
  const X a = lowered_to(magnitude(x), splat(11.68F));
  const X square = a * a;
  const X cubic = square * high(kCubic);
  const X slope = cubic + high(kLinear);
  const X slope_error = (lowered_to(cubic, high(kLinear)) - slope) + raised_to(cubic, high(kLinear)) +
                        product_error(square, high(kCubic), cubic) +
                        mul_add(product_error(a, a, square), high(kCubic), mul_add(square, low(kCubic), low(kLinear)));
  const X z = a * slope;
  const Exponent<64, X> exponent(z);
  return gated(x, Decay<X>(exponent, exponent.remainder(z) + mul_add(a, slope_error, product_error(a, slope, z))));
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
