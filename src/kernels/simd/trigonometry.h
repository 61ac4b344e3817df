#pragma once

#include <hwy/contrib/math/math-inl.h>

#include <cmath>

#include "kernels/simd/math.h"

// Highway's circular and hyperbolic functions, completed outside the ranges in which they hold.
namespace ortolan::engine::ORTOLAN_TARGET {

// The C library's `exact` gives the lanes that are not `inside`, which is rare.
HWY_INLINE V completed(V result, V x, hn::Mask<decltype(kF)> inside, double (*exact)(double)) {
  if (HWY_LIKELY(hn::AllTrue(kF, inside))) return result;
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = static_cast<float>(exact(lane));
  return hn::IfThenElse(inside, result, load(lanes));
}

HWY_INLINE auto is_within(V x, float bound) { return hn::Le(hn::Abs(x), splat(bound)); }

// Without fused products, reducing a large angle loses the digits near the zeros.
inline constexpr float kLargestAngle = HWY_NATIVE_FMA ? 39000 : 100;

HWY_INLINE V sin(V x) { return completed(hn::Sin(kF, x), x, is_within(x, kLargestAngle), ::sin); }
HWY_INLINE V cos(V x) { return completed(hn::Cos(kF, x), x, is_within(x, kLargestAngle), ::cos); }
HWY_INLINE V tan(V x) { return completed(hn::Sin(kF, x) / hn::Cos(kF, x), x, is_within(x, kLargestAngle), ::tan); }
HWY_INLINE V asin(V x) { return completed(hn::Asin(kF, x), x, is_within(x, 1), ::asin); }
HWY_INLINE V acos(V x) { return completed(hn::Acos(kF, x), x, is_within(x, 1), ::acos); }
HWY_INLINE V atan(V x) { return completed(hn::Atan(kF, x), x, is_within(x, 1e30F), ::atan); }
HWY_INLINE V sinh(V x) { return completed(hn::Sinh(kF, x), x, is_within(x, 88), ::sinh); }
HWY_INLINE V asinh(V x) { return completed(hn::Asinh(kF, x), x, is_within(x, 1e30F), ::asinh); }
HWY_INLINE V atanh(V x) { return completed(hn::Atanh(kF, x), x, hn::Lt(hn::Abs(x), splat(1)), ::atanh); }
HWY_INLINE V acosh(V x) {
  return completed(hn::Acosh(kF, x), x, hn::And(hn::Ge(x, splat(1)), is_within(x, 1e30F)), ::acosh);
}

HWY_INLINE V cosh(V x) {
  const V power = exp(hn::Abs(x));
  return completed((power + splat(1) / power) * splat(0.5F), x, is_within(x, 88), ::cosh);
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
