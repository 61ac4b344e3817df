#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// The element types that C++ lacks. Each has `from`, which rounds to nearest, and `value`.
namespace ortolan::engine {

// An IEEE-style float of 16 bits.
template <int kFractionBits>
struct Half {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kDropped = 52 - kFractionBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;
  static constexpr uint16_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  static constexpr double kSmallestNormal = std::bit_cast<double>(kRebias + (uint64_t{1} << 52));
  static constexpr double kSubnormalStep = kSmallestNormal / (1 << kFractionBits);

  uint16_t bits;

  static Half from(double value) {
    const double size = std::abs(value);
    uint64_t magnitude = kInfinity | 1 << (kFractionBits - 1);
    if (size < kSmallestNormal) {
      magnitude = static_cast<uint64_t>(std::nearbyint(size / kSubnormalStep));
    } else if (!std::isnan(size)) {
      const uint64_t wide = std::bit_cast<uint64_t>(size) - kRebias;
      const uint64_t ties_to_even = (uint64_t{1} << (kDropped - 1)) - 1 + (wide >> kDropped & 1);
      magnitude = std::min<uint64_t>((wide + ties_to_even) >> kDropped, kInfinity);
    }
    return {static_cast<uint16_t>(magnitude | (std::signbit(value) ? 0x8000 : 0))};
  }

  double value() const {
    const uint64_t magnitude = bits & 0x7fff;
    auto size = std::bit_cast<double>((magnitude << kDropped) + kRebias);
    if (magnitude >> kFractionBits == 0) size = static_cast<double>(magnitude) * kSubnormalStep;
    if (magnitude == kInfinity) size = std::numeric_limits<double>::infinity();
    if (magnitude > kInfinity) size = std::numeric_limits<double>::quiet_NaN();
    return (bits & 0x8000) != 0 ? -size : size;
  }
};

// A caller's byte may hold any value, which a C++ bool may not.
struct Truth {
  uint8_t byte;

  static Truth from(auto value) { return {value != 0}; }
  int value() const { return byte != 0 ? 1 : 0; }
};

// What the highest codes of a small float mean.
enum class Specials {
  Ieee,          // infinities and NaNs
  Finite,        // all ones is NaN
  UnsignedZero,  // the code of negative zero is NaN
  None,          // all are numbers, and larger values saturate
};

template <int kExponentBits, int kFractionBits, Specials kSpecials>
struct SmallFloat {
  static constexpr int kBias = (1 << (kExponentBits - 1)) - (kSpecials == Specials::UnsignedZero ? 0 : 1);
  static constexpr int kSign = 1 << (kExponentBits + kFractionBits);
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kLargest = kSign - 1 -
                                  (kSpecials == Specials::Ieee     ? kOne
                                   : kSpecials == Specials::Finite ? 1
                                                                   : 0);

  uint8_t bits;

  static SmallFloat from(double value) {
    const double size = std::abs(value);
    int code = kLargest + 1;
    if (size < 0x1p20) {
      const int exponent = size == 0 ? 1 - kBias : std::max(std::ilogb(size), 1 - kBias);
      code =
          (exponent + kBias - 1) * kOne + static_cast<int>(std::nearbyint(std::ldexp(size, kFractionBits - exponent)));
    }
    const int sign = std::signbit(value) ? kSign : 0;
    if (kSpecials == Specials::UnsignedZero) {
      code = code > kLargest ? kSign : code == 0 ? 0 : code | sign;
    } else if (kSpecials == Specials::None) {
      code = std::isnan(size) ? kSign - sign : std::min(code, kLargest) | sign;
    } else {
      code = (std::isnan(size) ? kSign - 1 : std::min(code, kLargest + 1)) | sign;
    }
    return {static_cast<uint8_t>(code)};
  }

  double value() const {
    const int code = bits & (kSign - 1);
    const int exponent = std::max(code / kOne, 1);
    double size = std::ldexp(code - (exponent - 1) * kOne, exponent - kBias - kFractionBits);
    if (code > kLargest || (kSpecials == Specials::UnsignedZero && bits == kSign)) size = NAN;
    if (kSpecials == Specials::Ieee && code == kLargest + 1) size = INFINITY;
    return (bits & kSign) != 0 ? -size : size;
  }
};

// Float8E8M0. What it cannot hold is NaN.
struct PowerOfTwo {
  uint8_t bits;

  static PowerOfTwo from(double value) {
    const double size = std::abs(value) * 4 / 3;
    return {static_cast<uint8_t>(size >= 0x1p-127 && size < 0x1p128 ? std::ilogb(size) + 127 : 255)};
  }

  double value() const { return bits == 255 ? NAN : std::ldexp(1, bits - 127); }
};

// In the low bits of a byte.
template <int kBits, bool kIsSigned>
struct SmallInteger {
  static constexpr int kCount = 1 << kBits;

  uint8_t bits;

  static SmallInteger from(int64_t value) { return {static_cast<uint8_t>(value & (kCount - 1))}; }
  int value() const { return (bits & (kCount - 1)) - (kIsSigned ? 2 * (bits & kCount / 2) : 0); }
};

}  // namespace ortolan::engine
