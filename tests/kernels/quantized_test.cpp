#include "kernels/quantized.h"

#include <cmath>

#include "base/integers.h"
#include "support.h"

namespace ortolan::engine {
namespace {

int number_of(uint8_t byte, bool is_signed) { return is_signed ? static_cast<int8_t>(byte) : byte; }

ORTOLAN_KERNEL_SUITE(Quantized);

TEST_P(Quantized, ProductsAreExactWithNoSomeOrOnlyLargeBytes) {
  const bool is_signed = k.dots->is_left_signed;
  for (int trial = 0; trial < 600; ++trial) {
    const int64_t rows = between(1, 20), columns = k.lanes * between(1, 9), depth = between(0, trial % 4 ? 150 : 9);
    const int64_t words = ceil_div(depth, 4), stride = depth + between(0, 1), first = between(0, rows - 1);
    const int zero = number_of(coin() ? 0 : between(0, 255), is_signed);
    const uint8_t flip = coin() ? 0x80 : 0;
    const FencedArray<uint8_t> a((rows - 1) * stride + depth, random), room(round_up(left_room(rows, depth), 64));
    const int64_t large_in_1000 = std::array{0, 10, 50, 1000}[between(0, 3)];
    for (uint8_t& byte : a) {
      const int64_t near = std::clamp<int64_t>(zero + between(-40, 40), is_signed ? -128 : 0, is_signed ? 127 : 255);
      byte = (between(1, 1000) > large_in_1000 ? near : coin() ? byte : 255) ^ flip;
    }
    const FencedArray<int8_t> b(4 * words * columns, random);
    const auto b_at = [&](int64_t i, int64_t column) -> int8_t& {
      const int64_t start = column / k.panel_width * k.panel_width;
      return b[4 * (start * words + i / 4 * std::min<int64_t>(k.panel_width, columns - start) + column - start) +
               i % 4];
    };
    if (trial % 3 == 0) std::ranges::fill(b, coin() ? -128 : 127);
    for (int64_t i = depth * columns; i < std::ssize(b); ++i) b_at(i / columns, i % columns) = 0;

    const FencedArray<int32_t> c((rows - first) * columns), row_sums(rows);
    const PreparedRows prepared =
        k.dots->prepare_rows({rows, depth, a.data(), stride, flip, zero, room.data(), row_sums.data()});
    k.dots->multiply_integers({prepared, first, rows - first, columns, words, b.data(), c.data(), columns});
    for (int64_t at = first * columns; at < rows * columns; ++at) {
      int sum = 0, row_sum = 0;
      for (int64_t i = 0; i < depth; ++i) {
        const int left = number_of(a[at / columns * stride + i] ^ flip, is_signed);
        row_sum += left;
        sum += (left - prepared.shift) * b_at(i, at % columns);
      }
      ASSERT_EQ(c[at - first * columns], sum) << "trial " << trial;
      ASSERT_EQ(row_sums[at / columns], row_sum);
    }
  }
}

TEST_P(Quantized, RescalingMatchesItsFormula) {
  for (int trial = 0; trial < 600; ++trial) {
    const int64_t rows = between(1, 4), columns = between(1, 90), padded = round_up(columns, k.lanes);
    const FencedArray<int32_t> sums(rows * padded), offsets(padded), zeros(padded), row_sums(rows);
    const Fenced float_sums(rows * padded), scales(padded), biases(padded), addend(rows * columns, random);
    // Eighths are exact in any order, and bring ties.
    for (const auto* list : {&sums, &offsets, &zeros, &row_sums})
      std::ranges::generate(*list, [&] { return between(-30, 30); });
    for (const auto* list : {&scales, &biases})
      std::ranges::generate(*list, [&] { return static_cast<float>(between(-20, 20)) / 8; });
    std::ranges::copy(sums, float_sums.begin());
    const FencedArray<uint8_t> residual(rows * columns, random);

    Rescaling job = {rows, columns, sums.data(), trial % 5 == 0, padded, offsets.data()};
    if (job.are_sums_floats) job.sums = float_sums.data();
    if (!job.are_sums_floats && coin()) job.column_zeros = zeros.data();
    job.row_sums = row_sums.data();
    job.scales = scales.data();
    job.biases = biases.data();
    job.result = static_cast<Rescaling::Result>(between(0, 2));
    job.finish = {nullptr, job.result == Rescaling::kFloats && coin() ? addend.data() : nullptr, columns, -90, 100};
    job.zero = coin() ? -20 : 130;
    if (job.result == Rescaling::kBytes && coin()) job.residual = residual.data();
    job.residual_code = {0.25F, 7, coin()};
    job.inner_low = -50;
    job.inner_high = 70;
    job.inner_scale = job.residual && coin() ? 1.5F : 0;
    job.residual_stride = job.out_stride = columns;
    const FencedArray<uint8_t> out(rows * columns * (job.result == Rescaling::kBytes ? 1 : 4));
    job.out = out.data();
    k.rescale(job);

    for (int64_t at = 0; at < rows * columns; ++at) {
      const int64_t row = at / columns, column = at % columns;
      const int whole =
          sums[row * padded + column] + offsets[column] - (job.column_zeros ? zeros[column] * row_sums[row] : 0);
      float x = static_cast<float>(whole) * scales[column] + biases[column];
      if (job.inner_scale != 0) x = std::nearbyint(std::clamp(x, -50.0F, 70.0F)) * 1.5F;
      if (job.residual) x += static_cast<float>(number_of(residual[at], job.residual_code.is_signed) - 7) / 4;
      x = std::clamp(job.finish.addend ? x + addend[at] : x, -90.0F, 100.0F);
      if (job.result == Rescaling::kIntegers) {
        ASSERT_EQ(static_cast<int32_t*>(job.out)[at], whole);
      } else if (job.result == Rescaling::kFloats) {
        ASSERT_EQ(static_cast<float*>(job.out)[at], x);
      } else {
        ASSERT_EQ(number_of(out[at], job.zero < 0), std::nearbyint(x) + job.zero);
      }
    }
  }
}

TEST_P(Quantized, BytesRoundToEvenAndSaturate) {
  for (int trial = 0; trial < 400; ++trial) {
    const int64_t count = between(1, 150);
    const bool is_signed = coin();
    const ByteCode code = {coin() ? 0.5F : 0.37F, number_of(between(0, 255), is_signed), is_signed};
    const Fenced x(count), back(count);
    std::ranges::generate(x, [&] { return static_cast<float>(between(-600, 600)) / 4; });
    x[between(0, count - 1)] = coin() ? kInfinity : -1e30F;
    const FencedArray<uint8_t> bytes(count);
    k.quantize(x.data(), count, code, bytes.data());
    k.dequantize(bytes.data(), count, code, back.data());
    for (int64_t i = 0; i < count; ++i) {
      const double step =
          std::clamp<double>(std::nearbyint(x[i] / code.scale), code.lowest_step(), code.highest_step());
      ASSERT_EQ(number_of(bytes[i], is_signed), step + code.zero);
      ASSERT_EQ(back[i], static_cast<float>(step) * code.scale);
    }
  }
}

TEST_P(Quantized, ARangeTakesInEveryNumberAndKeepsNaN) {
  for (int64_t count = 1; count < 150; ++count) {
    const Fenced x(count, random);
    float range[] = {0.5F, 0.6F};
    k.widen_range(x.data(), count, range);
    ASSERT_EQ(range[0], std::min(0.5F, std::ranges::min(x)));
    ASSERT_EQ(range[1], std::max(0.6F, std::ranges::max(x)));
    x[between(0, count - 1)] = NAN;
    k.widen_range(x.data(), count, range);
    ASSERT_TRUE(std::isnan(range[0]) && std::isnan(range[1]));
  }
}

}  // namespace
}  // namespace ortolan::engine
