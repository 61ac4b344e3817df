#pragma once

#include <cmath>
#include <type_traits>

#include "kernels/dispatch.h"

// Simple loops on types other than float32 are plain C++, which the compiler vectorizes. Their files need -O3.
namespace ortolan::engine {

// A loop may take this as its argument, and then rounds as the processor allows.
template <bool kIsFused>
struct MultiplyAdd {
  template <class T>
  T operator()(T a, T b, T c) const {
    if constexpr (kIsFused && std::is_floating_point_v<T>) return std::fma(a, b, c);
    // Small integers would be multiplied as signed ones.
    return static_cast<T>(static_cast<decltype(a + 0U)>(a) * b + c);
  }
};

template <bool kIsFused, class Loop>
void run_loop(Loop& loop) {
  if constexpr (std::is_invocable_v<Loop>) {
    loop();
  } else {
    loop(MultiplyAdd<kIsFused>());
  }
}

#ifdef __x86_64__
template <class Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_loop_with_avx2(Loop loop) {
  run_loop<true>(loop);
}
#endif

// Runs `loop` as compiled for AVX2 where the kernels use that or more. It should capture by value, since the compiler
// must assume that any store changes what a reference refers to.
template <class Loop>
void vectorized(Loop loop) {
#ifdef __x86_64__
  static const bool has_avx2 = kernels().lanes >= 8;
  if (has_avx2) return run_loop_with_avx2(loop);
#endif
  run_loop<false>(loop);
}

// With rows of a constant length, the compiler works on several at once.
template <class Work>
void with_row_length(int64_t length, const Work& work) {
  switch (length) {
    case 2: return work(std::integral_constant<int64_t, 2>());
    case 3: return work(std::integral_constant<int64_t, 3>());
    case 4: return work(std::integral_constant<int64_t, 4>());
    default: return work(length);
  }
}

}  // namespace ortolan::engine
