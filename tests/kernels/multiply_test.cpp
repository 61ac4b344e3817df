#include "base/integers.h"
#include "support.h"

namespace ortolan::engine {
namespace {

ORTOLAN_KERNEL_SUITE(Multiply);

TEST_P(Multiply, MatchesPlainLoops) {
  for (int trial = 0; trial < 500; ++trial) {
    const int64_t rows = between(1, trial % 5 == 0 ? 130 : 20);
    const int64_t columns = coin() ? between(1, 150) : k.lanes * between(1, 9);
    const int64_t depth = between(0, trial % 25 == 1 ? 7000 : trial % 25 == 2 ? 1500 : 40);
    const int64_t taps = coin() ? 1 : between(2, 4);
    const int64_t batches = trial % 4 == 3 ? 3 : 1;
    const int64_t a_stride = taps * depth + between(0, 3);
    const int64_t c_stride = columns + between(0, 3);
    const bool is_transposed = coin();
    SCOPED_TRACE(format("{} x {} x {} in {} taps", rows, depth, columns, taps));

    const Fenced a((batches * rows - 1) * a_stride + taps * depth, random);
    const Fenced b(batches * taps * depth * columns, random);
    const Fenced bias(columns, random);
    const Fenced c((batches * rows - 1) * c_stride + columns, random);
    const std::vector<float> before(c.begin(), c.end());
    const int64_t b_strides[] = {is_transposed ? 1 : columns, is_transposed ? taps * depth : 1};
    const int64_t matrix_floats = taps * depth * round_up(columns, k.lanes);
    const Fenced packed(batches * matrix_floats);
    for (int64_t i = 0; i < batches; ++i)
      k.pack(b.data() + i * taps * depth * columns, taps * depth, columns, b_strides[0], b_strides[1],
             packed.data() + i * matrix_floats);
    std::vector<const float*> table(rows * taps);
    for (int64_t i = 0; i < rows * taps; ++i) table[i] = a.data() + i / taps * a_stride + i % taps * depth;

    const Finish finish = {coin() ? bias.data() : nullptr, batches == 1 && coin() ? c.data() : nullptr, c_stride,
                           coin() ? -0.5F : -kInfinity, coin() ? 1 : kInfinity};
    k.multiply({rows, columns, depth, taps, a.data(), a_stride, depth, batches == 1 && coin() ? table.data() : nullptr,
                packed.data(), coin(), c.data(), c_stride, finish, batches, rows * a_stride, rows * c_stride});

    for (int64_t at = 0; at < std::ssize(c); ++at) {
      const int64_t row = at / c_stride;
      const int64_t column = at % c_stride;
      double expected = before[at];
      if (column < columns) {
        expected = (finish.bias ? bias[column] : 0) + (finish.addend ? expected : 0);
        const float* matrix = b.data() + row / rows * taps * depth * columns;
        for (int64_t i = 0; i < taps * depth; ++i)
          expected += double{a[row * a_stride + i]} * matrix[i * b_strides[0] + column * b_strides[1]];
        expected = std::clamp<double>(expected, finish.low, finish.high);
      }
      ASSERT_NEAR(c[at], expected, 2e-6 + 1e-7 * static_cast<double>(taps * depth)) << "at " << row << ", " << column;
    }
  }
}

TEST_P(Multiply, OneRowMatchesPlainLoops) {
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t columns = between(1, 150), depth = between(0, 50);
    const Fenced a(depth, random), b(depth * columns, random), bias(columns, random), addend(columns, random),
        c(columns);
    const Fenced packed(depth * round_up(columns, k.lanes));
    k.pack(b.data(), depth, columns, columns, 1, packed.data());
    const Finish finish = {coin() ? bias.data() : nullptr, coin() ? addend.data() : nullptr, 0, -2, 1};
    k.multiply_row({.rows = 1,
                    .columns = columns,
                    .depth = depth,
                    .a = a.data(),
                    .b = packed.data(),
                    .b_is_cached = coin(),
                    .c = c.data(),
                    .finish = finish});
    for (int64_t column = 0; column < columns; ++column) {
      double sum = (finish.bias ? bias[column] : 0) + (finish.addend ? addend[column] : 0);
      for (int64_t i = 0; i < depth; ++i) sum += double{a[i]} * b[i * columns + column];
      ASSERT_NEAR(c[column], std::clamp(sum, -2.0, 1.0), 1e-5);
    }
  }
}

TEST_P(Multiply, UnpackedRowsAreDottedAndWeighed) {
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t count = between(1, 13), width = between(1, 330), stride = width + between(0, 2);
    const Fenced rows((count - 1) * stride + width, random), x(width, random), dots(count), sums(width);
    k.dot_rows(x.data(), rows.data(), stride, count, width, dots.data());
    k.weigh_rows(dots.data(), rows.data(), stride, count, width, sums.data());
    std::vector<double> plain_dots(count), plain_sums(width);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t i = 0; i < width; ++i) {
        plain_dots[row] += double{x[i]} * rows[row * stride + i];
        plain_sums[i] += double{dots[row]} * rows[row * stride + i];
      }
      ASSERT_NEAR(dots[row], plain_dots[row], 2e-5);
    }
    for (int64_t i = 0; i < width; ++i) ASSERT_NEAR(sums[i], plain_sums[i], 2e-5);
  }
}

TEST_P(Multiply, ClampKeepsNaN) {
  const float a = NAN;
  std::vector<float> b(k.lanes, 1);
  float c = 0;
  k.multiply({.rows = 1, .columns = 1, .depth = 1, .a = &a, .b = b.data(), .c = &c, .finish = {.low = 0, .high = 6}});
  EXPECT_TRUE(std::isnan(c));
}

TEST_P(Multiply, TransposeMovesEveryElement) {
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t rows = between(1, 40);
    const int64_t columns = between(1, 40);
    const Fenced source(rows * columns, random);
    const Fenced out(rows * columns);
    k.transpose(source.data(), rows, out.data(), columns, rows, columns);
    for (int64_t i = 0; i < rows * columns; ++i) ASSERT_EQ(out[i], source[i % columns * rows + i / columns]);
  }
}

}  // namespace
}  // namespace ortolan::engine
