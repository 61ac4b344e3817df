#pragma once

#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {

template <class Half>
HWY_INLINE V widened_half(hn::Vec<hn::Rebind<Half, Floats>> x) {
  const V number = hn::PromoteTo(kF, x);
  if constexpr (!hwy::IsSame<Half, hwy::float16_t>() || !HWY_ARCH_X86 || kLanes > 4) return number;
  // Without F16C, Highway reads infinity and NaN as numbers from 2^16 on.
  return hn::IfThenElse(hn::Ge(hn::Abs(number), splat(0x1p16F)), hn::Or(number, splat(kInfinity)), number);
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
