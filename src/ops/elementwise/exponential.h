#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

// The exponential of a float64 and its kin, without calls or branches, so that loops over them vectorize.
namespace ortolan::engine {

// x as n ln 2 + r, where |r| <= ln 2 / 2.
class Exponential {
 public:
  explicit Exponential(double x) {
    // The first part of ln 2 has so few bits that its product with any exponent is exact.
    constexpr double kLn2High = 0x1.62e42feep-1;
    constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
    constexpr std::array kInverseFactorials = [] {
      std::array<double, 14> list = {1};
      for (size_t i = 1; i < list.size(); ++i) list[i] = list[i - 1] / static_cast<double>(i);
      return list;
    }();
    x = x < -746 ? -746 : x;
    x = x > 710 ? 710 : x;
    n_ = x * std::numbers::log2e + kRounder - kRounder;
    const double r = x - n_ * kLn2High - n_ * kLn2Low;
    // Even and odd powers make two short chains.
    double even = kInverseFactorials[12];
    double odd = kInverseFactorials[13];
    for (int power = 10; power >= 2; power -= 2) {
      even = even * (r * r) + kInverseFactorials[power];
      odd = odd * (r * r) + kInverseFactorials[power + 1];
    }
    expm1_of_rest_ = r + r * r * (even + r * odd);
  }

  // 2^n comes in two halves, since n runs past both ends of the normal range.
  double value() const {
    const double half = n_ / 2 + kRounder - kRounder;
    return (1 + expm1_of_rest_) * power_of_two(half) * power_of_two(n_ - half);
  }

  // For |x| below 700.
  double minus_one() const { return expm1_of_rest_ * power_of_two(n_) + (power_of_two(n_) - 1); }

 private:
  // Adding it rounds to an integer, and leaves that in the low bits.
  static constexpr double kRounder = 0x1.8p52;

  static double power_of_two(double n) {
    return std::bit_cast<double>(std::bit_cast<uint64_t>(n + (kRounder + 1023)) << 52);
  }

  double n_;
  double expm1_of_rest_;
};

inline double hyperbolic_tangent(double x) {
  const double twice = 2 * std::abs(x);
  const double e = Exponential(twice > 40 ? 40 : twice).minus_one();
  return std::copysign(e / (e + 2), x);
}

}  // namespace ortolan::engine
