#include <cmath>

#include "base/integers.h"
#include "kernels/quantized.h"
#include "support.h"

namespace ortolan::engine {
namespace {

// Random weights in strips, and the numbers that they stand for.
struct Weights {
  Weights(int bits, int64_t block, int64_t blocks, int64_t strips, int64_t lanes, bool has_variant,
          std::mt19937& random)
      : codes(strips * lanes * blocks * block * bits / 8, random),
        zeros(strips * lanes * ceil_div(blocks * bits, 8), random),
        scales(strips * lanes * blocks, random),
        form{bits,          bits == 16 && has_variant,           blocks * block, block, codes.data(),
             scales.data(), has_variant ? zeros.data() : nullptr},
        lanes(lanes) {
    // The second highest bit is the exponent's first. Without it, a float is finite and under 2.
    for (size_t i = 1; bits == 16 && i < codes.size(); i += 2) codes[i] &= 0xbf;
  }

  double at(int64_t k, int64_t column) const {
    const int64_t strip = column / lanes, lane = column % lanes, bits = form.bits, blocks = form.depth / form.block;
    if (bits == 16) return half(&codes[2 * ((strip * form.depth + k) * lanes + lane)]);
    const auto field = [&](uint8_t byte, int64_t index) { return byte >> index * bits % 8 & ((1 << bits) - 1); };
    const int64_t block = k / form.block, word = (strip * form.depth + k) * bits / 32;
    const int code = field(codes[4 * (word * lanes + lane) + k * bits / 8 % 4], k);
    const int zero = form.zeros
                         ? field(zeros[(strip * ceil_div(blocks * bits, 8) + block * bits / 8) * lanes + lane], block)
                         : 1 << (bits - 1);
    return (code - zero) * double{scales[(strip * blocks + block) * lanes + lane]};
  }

  double half(const uint8_t* bytes) const {
    const int fraction_bits = form.is_bfloat ? 7 : 10, magnitude = (bytes[1] & 0x7f) << 8 | bytes[0];
    const int exponent = magnitude >> fraction_bits, fraction = magnitude % (1 << fraction_bits);
    const double size = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                                   std::max(exponent, 1) - (form.is_bfloat ? 127 : 15) - fraction_bits);
    return bytes[1] & 0x80 ? -size : size;
  }

  FencedArray<uint8_t> codes;
  FencedArray<uint8_t> zeros;
  Fenced scales;
  NarrowWeights form;
  int64_t lanes;
};

ORTOLAN_KERNEL_SUITE(Narrow);

TEST_P(Narrow, ProductsMatchPlainLoops) {
  for (int trial = 0; trial < 600; ++trial) {
    const int bits = 2 << between(0, 3);
    const bool rounds = bits < 16 && coin();
    const int64_t block = bits == 16 ? 1 : 16 << between(0, 4), blocks = between(1, bits == 16 ? 50 : 5),
                  depth = block * blocks;
    const int64_t rows = between(1, rounds ? 9 : NarrowProduct::kMostFloatRows), columns = between(1, 40),
                  first = between(0, 1);
    const Weights weights(bits, block, blocks, first + ceil_div(columns, k.lanes), k.lanes, coin(), random);
    const Fenced a(rows * depth, random), bias(columns, random), addend(rows * columns, random), c(rows * columns);
    if (bits < 16 && trial % 7 == 0) {
      // The largest sums that there can be.
      std::ranges::fill(a, 1);
      std::ranges::fill(weights.codes, 255);
    }
    const FencedArray<int8_t> row_codes(rows * depth);
    const Fenced row_scales(rows * blocks * 2);
    const Finish finish = {coin() ? bias.data() : nullptr, coin() ? addend.data() : nullptr, columns,
                           coin() ? 0 : -kInfinity};
    const NarrowProduct product = {
        weights.form, first,   rows,  columns, a.data(), depth, {row_codes.data(), row_scales.data()},
        c.data(),     columns, finish};
    for (int64_t row = 0; rounds && row < rows; ++row)
      k.round_row(weights.form, &a[row * depth], {&row_codes[row * depth], &row_scales[row * blocks * 2]});
    (rounds ? k.dots->multiply_rounded : k.multiply_narrow)(product);

    for (int64_t start = 0; rounds && start < rows * depth; start += block) {
      const std::span<float> part = a.subspan(start, block);
      const float peak = std::abs(std::ranges::max(part, {}, [](float x) { return std::abs(x); }));
      for (float& x : part) x = std::nearbyint(x * (127 / peak)) * (peak / 127);
    }
    for (int64_t at = 0; at < rows * columns; ++at) {
      double sum = (finish.bias ? bias[at % columns] : 0) + (finish.addend ? addend[at] : 0), size = 1;
      for (int64_t i = 0; i < depth; ++i) {
        const double term = a[at / columns * depth + i] * weights.at(i, first * k.lanes + at % columns);
        sum += term;
        size += std::abs(term);
      }
      ASSERT_NEAR(c[at], std::max<double>(sum, finish.low), 1e-5 * size) << bits << " bits in blocks of " << block;
    }
  }
}

TEST_P(Narrow, WideningIsExact) {
  for (const int bits : {2, 4, 8, 16}) {
    for (const bool has_variant : {false, true}) {
      const Weights weights(bits, bits == 16 ? 1 : 32, 19, 2, k.lanes, has_variant, random);
      const Fenced floats(weights.form.depth * k.lanes);
      k.widen_strip(weights.form, 1, floats.data(), k.lanes);
      for (int64_t i = 0; i < std::ssize(floats); ++i)
        ASSERT_EQ(floats[i], static_cast<float>(weights.at(i / k.lanes, k.lanes + i % k.lanes))) << bits;
    }
  }
}

}  // namespace
}  // namespace ortolan::engine
