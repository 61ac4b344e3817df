#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace ortolan::engine {

// Park and Miller's generator, whose numbers for a seed are those of ONNX Runtime on Linux. The standard library's
// distributions would not do: what they make of the same integers changes between its releases.
class Generator {
 public:
  explicit Generator(uint32_t seed) : state_(std::max(seed % kModulus, 1U)) {}

  // From 0 to below 1. A double takes two integers.
  template <class T>
  T uniform() {
    if constexpr (std::is_same_v<T, float>) {
      return fraction(next());
    } else {
      const double low = next() - 1;
      const double high = next() - 1;
      return std::min((low + high * kRange) / (kRange * kRange), kBelowOne<double>);
    }
  }

  template <class T>
  void fill_uniform(std::span<T> values, T low, T width) {
    if constexpr (std::is_same_v<T, float>) {
      // With the multiplier's powers, the numbers of a block do not wait for each other.
      for (; values.size() >= kBlock; values = values.subspan(kBlock)) {
        for (size_t i = 0; i < kBlock; ++i) values[i] = low + fraction(times(state_, kPowers[i])) * width;
        state_ = times(state_, kPowers.back());
      }
    }
    for (T& value : values) value = low + uniform<T>() * width;
  }

  // Marsaglia's polar method: a point in the unit disc gives two numbers.
  template <class T>
  void fill_normal(std::span<T> values, T mean, T deviation) {
    for (size_t done = 0; done < values.size();) {
      const T across = 2 * uniform<T>() - 1;
      const T up = 2 * uniform<T>() - 1;
      const T square = across * across + up * up;
      if (square > 1 || square == 0) continue;
      const T stretch = std::sqrt(-2 * std::log(square) / square);
      values[done++] = mean + up * stretch * deviation;
      if (done < values.size()) values[done++] = mean + across * stretch * deviation;
    }
  }

 private:
  static constexpr uint32_t kModulus = INT32_MAX;
  static constexpr uint32_t kMultiplier = 16807;
  static constexpr double kRange = kModulus - 1;
  static constexpr size_t kBlock = 64;
  template <class T>
  static constexpr T kBelowOne = 1 - std::numeric_limits<T>::epsilon() / 2;

  static uint32_t times(uint32_t a, uint32_t b) {
    const uint64_t product = uint64_t{a} * b;
    const auto folded = static_cast<uint32_t>((product & kModulus) + (product >> 31));
    return std::min(folded, folded - kModulus);
  }

  static constexpr auto kPowers = [] {
    std::array<uint32_t, kBlock> powers = {kMultiplier};
    for (size_t i = 1; i < kBlock; ++i) powers[i] = uint64_t{powers[i - 1]} * kMultiplier % kModulus;
    return powers;
  }();

  static float fraction(uint32_t drawn) {
    return std::min(static_cast<float>(static_cast<int32_t>(drawn - 1)) / static_cast<float>(kRange), kBelowOne<float>);
  }

  uint32_t next() { return state_ = times(state_, kMultiplier); }

  uint32_t state_;
};

}  // namespace ortolan::engine
