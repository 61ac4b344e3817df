#pragma once

#include <cstdint>

namespace ortolan::engine {

// F(outputs, taps) computes `outputs` results of a filter with `taps` weights in outputs + taps - 1 multiplications. It
// evaluates polynomials at these points, in this order: zero if the count is even, pairs +p and -p, and infinity.
struct WinogradScheme {
  int outputs;
  int taps;
  // Pairs near p and 1/p keep the transforms' entries close to 1, and with them the rounding error.
  float pair[3];

  [[gnu::always_inline]] constexpr int points() const { return outputs + taps - 1; }
  [[gnu::always_inline]] constexpr int pairs() const { return (points() - 1) / 2; }
  [[gnu::always_inline]] constexpr int first_pair() const { return 1 - points() % 2; }
};

enum class WinogradForm : uint8_t { Square2x3, Square4x3, Square2x5, Line4x3, Line4x4 };

inline constexpr WinogradScheme kWinogradSchemes[] = {
    {2, 3, {1}},
    {4, 3, {0.625F, 1.5F}},
    {2, 5, {0.625F, 1.5F}},
    {4, 3, {0.625F, 1.5F}},
    {4, 4, {0.375F, 0.875F, 1.75F}},
};

[[gnu::always_inline]] constexpr const WinogradScheme& scheme_of(WinogradForm form) {
  return kWinogradSchemes[static_cast<int>(form)];
}
[[gnu::always_inline]] constexpr bool is_square(WinogradForm form) { return form < WinogradForm::Line4x3; }

}  // namespace ortolan::engine
