#include <cmath>
#include <numeric>

#include "support.h"

namespace ortolan::engine {
namespace {

ORTOLAN_KERNEL_SUITE(Rows);

TEST_P(Rows, ReductionsMatchPlainLoops) {
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t rows = between(1, trial % 10 == 0 ? 700 : 40);
    const int64_t columns = between(1, trial % 20 == 0 ? 600 : 70);
    const Fenced x(rows * columns, random);
    const Fenced out(columns);
    for (const Reduction kind : {Reduction::Sum, Reduction::Max, Reduction::Min}) {
      const auto fold = [&](int64_t first, int64_t step) {
        double result = x[first];
        for (int64_t i = first + step; i < std::ssize(x); i += step) {
          result = kind == Reduction::Sum   ? result + x[i]
                   : kind == Reduction::Max ? std::max<double>(result, x[i])
                                            : std::min<double>(result, x[i]);
        }
        return result;
      };
      ASSERT_NEAR(k.reduce_row(kind, x.data(), std::ssize(x)), fold(0, 1), 5e-4);
      k.reduce_columns(kind, x.data(), columns, rows, columns, out.data());
      for (int64_t c = 0; c < columns; ++c) ASSERT_NEAR(out[c], fold(c, columns), 2e-5);
    }
    x[between(0, std::ssize(x) - 1)] = NAN;
    ASSERT_TRUE(std::isnan(k.reduce_row(Reduction::Max, x.data(), std::ssize(x))));
    ASSERT_TRUE(std::isnan(k.reduce_row(Reduction::Min, x.data(), std::ssize(x))));
  }
}

TEST_P(Rows, SoftmaxStepsMatchPlainLoops) {
  for (int64_t count = 1; count < 2500; count += 1 + count / 20) {
    const Fenced x(count, random);
    const Fenced bias(count, random);
    const Fenced y(count);
    const int64_t visible = between(1, count);
    std::fill(bias.begin() + visible, bias.end(), coin() ? -kInfinity : -3.4e38F);
    ASSERT_EQ(k.length_above(bias.data(), -1e30F, count), visible);

    const float largest = k.scale_and_max(x.data(), -4, bias.data(), count, y.data());
    ASSERT_EQ(largest, std::ranges::max(y));
    k.affine(y.data(), 1 / k.exp_and_sum(y.data(), largest, count, y.data()), 0, count, y.data());
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += std::exp(-4.0 * x[i] + bias[i]);
    for (int64_t i = 0; i < count; ++i) {
      const double expected = std::exp(-4.0 * x[i] + bias[i]) / sum;
      ASSERT_NEAR(y[i], expected, 2e-6 * expected);
    }
  }
}

TEST_P(Rows, NormalizationIsStableFarFromZero) {
  for (int64_t count = 2; count < 5000; count += 1 + count / 10) {
    const Fenced x(count, random);
    const Fenced scale(count, random);
    const Fenced bias(count, random);
    const Fenced y(count);
    for (float& value : x) value += 50000;
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(count);
    double variance = 0;
    for (const float value : x) variance += (value - mean) * (value - mean) / static_cast<double>(count);

    const Moments moments = k.moments(x.data(), count, true);
    ASSERT_NEAR(moments.variance, variance, 2e-6 * variance);
    ASSERT_NEAR(k.moments(x.data(), count, false).variance, variance + mean * mean, 2e-6 * mean * mean);
    k.normalize(x.data(), moments, 2, scale.data(), bias.data(), count, y.data());
    for (int64_t i = 0; i < count; ++i) ASSERT_NEAR(y[i], (x[i] - mean) * 2 * scale[i] + bias[i], 2e-6);
  }
}

}  // namespace
}  // namespace ortolan::engine
