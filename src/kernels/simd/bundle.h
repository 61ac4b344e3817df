#pragma once

#include "kernels/simd/target.h"

// An elementary function is one long chain of dependent instructions, more than a core can look past. Applied to a
// bundle, each step is done for several vectors before the next, which keeps every unit busy.
namespace ortolan::engine::ORTOLAN_TARGET {

inline constexpr int kBundled = 4;

template <class T>
struct Bundle {
  T part[kBundled];
};

template <class T>
inline constexpr bool kIsBundle = false;
template <class T>
inline constexpr bool kIsBundle<Bundle<T>> = true;

template <class T>
HWY_INLINE auto part_of(const T& argument, int index) {
  if constexpr (kIsBundle<T>) {
    return argument.part[index];
  } else {
    return argument;
  }
}

// Arguments that are not bundles go to every part.
template <class F, class... Args>
HWY_INLINE auto each(F function, const Args&... arguments) {
  if constexpr ((kIsBundle<Args> || ...)) {
    Bundle<decltype(function(part_of(arguments, 0)...))> result;
    ORTOLAN_UNROLL for (int i = 0; i < kBundled; ++i) result.part[i] = function(part_of(arguments, i)...);
    return result;
  } else {
    return function(arguments...);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ORTOLAN_LIFT(name, function)                                                                   \
  HWY_INLINE auto name(const auto&... arguments) {                                                     \
    return each([](auto... parts) ORTOLAN_INLINE_LAMBDA { return function(parts...); }, arguments...); \
  }

#define ORTOLAN_LIFT_OPERATOR(symbol)                                                   \
  template <class A, class B>                                                           \
    requires(kIsBundle<A> || kIsBundle<B>)                                              \
  HWY_INLINE auto operator symbol(const A& a, const B& b) {                             \
    return each([](auto x, auto y) ORTOLAN_INLINE_LAMBDA { return x symbol y; }, a, b); \
  }
// NOLINTEND(bugprone-macro-parentheses)

ORTOLAN_LIFT_OPERATOR(+)
ORTOLAN_LIFT_OPERATOR(-)
ORTOLAN_LIFT_OPERATOR(*)
ORTOLAN_LIFT_OPERATOR(/)
ORTOLAN_LIFT_OPERATOR(<)
ORTOLAN_LIFT_OPERATOR(&)
ORTOLAN_LIFT_OPERATOR(|)

ORTOLAN_LIFT(mul_add, hn::MulAdd)
ORTOLAN_LIFT(neg_mul_add, hn::NegMulAdd)
ORTOLAN_LIFT(mul_sub, hn::MulSub)
ORTOLAN_LIFT(magnitude, hn::Abs)
ORTOLAN_LIFT(with_sign_of, hn::CopySign)
ORTOLAN_LIFT(is_equal, hn::Eq)
ORTOLAN_LIFT(choose, hn::IfThenElse)
ORTOLAN_LIFT(if_negative, hn::IfNegativeThenElse)
ORTOLAN_LIFT(bits_as, hn::BitCast)
ORTOLAN_LIFT(convert_to, hn::ConvertTo)
ORTOLAN_LIFT(into_exponent, hn::ShiftLeft<23>)
ORTOLAN_LIFT(out_of_exponent, hn::ShiftRight<23>)
ORTOLAN_LIFT(halved, hn::ShiftRight<1>)
ORTOLAN_LIFT(raised_to, at_least)
ORTOLAN_LIFT(lowered_to, at_most)

// For magnitudes, whose bits order as integers do. NaN is then the largest, which a float maximum could drop.
HWY_INLINE V largest_part(V x) { return x; }

HWY_INLINE V largest_part(const Bundle<V>& x) {
  const auto bits = bits_as(kI, x);
  return hn::BitCast(kF, hn::Max(hn::Max(bits.part[0], bits.part[1]), hn::Max(bits.part[2], bits.part[3])));
}

HWY_INLINE Bundle<V> load_bundle(const float* from, int64_t step = kLanes) {
  Bundle<V> bundle;
  ORTOLAN_UNROLL for (int i = 0; i < kBundled; ++i) bundle.part[i] = load(from + i * step);
  return bundle;
}

HWY_INLINE void store(const Bundle<V>& bundle, float* to) {
  ORTOLAN_UNROLL for (int i = 0; i < kBundled; ++i) store(bundle.part[i], to + i * kLanes);
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
