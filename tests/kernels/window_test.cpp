#include <cmath>

#include "support.h"

namespace ortolan::engine {
namespace {

ORTOLAN_KERNEL_SUITE(Windows);

TEST_P(Windows, SlidingKernelsMatchPlainLoops) {
  for (int trial = 0; trial < 900; ++trial) {
    const int kind = trial % 3;
    const int64_t group = kind == 0 && coin() ? int64_t{2} << between(0, 4) : 1;
    const int64_t channels = group == 1 ? between(1, 50) : std::max<int64_t>(group * between(1, 9), k.lanes);
    const int width = kind == 0 && channels >= k.lanes ? static_cast<int>(2 * between(0, group == 1 ? 3 : 1) + 1) : 1;
    const int64_t group_step = 2 * width * channels;
    const int stride = width > 1 && coin() ? 2 : 1;
    const int64_t pixels = between(1, 30);
    const int64_t first = between(0, 3);
    const int64_t length = between(1, pixels * stride + width);
    const Fenced input(2 * length * channels, random);
    const Fenced weights(group * group_step, random);
    const Fenced bias(channels, random);
    const Fenced out(pixels * channels);
    const WindowRow rows[] = {{input.data(), first, first + length, weights.data()},
                              {&input[length * channels], 0, length, &weights[width * channels]}};
    const Finish finish = kind == 0 ? Finish{.bias = bias.data(), .low = -1, .high = 1} : Finish{};
    (kind == 0   ? k.depthwise
     : kind == 1 ? k.max_pool
                 : k.sum_pool)(
        {rows, 2, width, stride, channels, pixels, channels, out.data(), channels, finish, group, group_step});

    for (int64_t at = 0; at < pixels * channels; ++at) {
      const int64_t c = at % channels;
      double expected = kind == 0 ? bias[c] : kind == 1 ? -kInfinity : 0;
      for (const WindowRow& row : rows) {
        for (int64_t tap = 0, column = at / channels * stride; tap < width; ++tap, ++column) {
          if (column < row.first || column >= row.end) continue;
          for (int64_t j = 0; j < group; ++j) {
            const double x = row.source[(column - row.first) * channels + c - c % group + j];
            expected = kind == 1 ? std::max(expected, x)
                                 : expected + x * (kind == 0 ? row.weights[j * group_step + tap * channels + c] : 1);
          }
        }
      }
      expected = std::clamp<double>(expected, finish.low, finish.high);
      ASSERT_TRUE(out[at] == expected || std::abs(out[at] - expected) < 1e-5) << "trial " << trial << " at " << at;
    }
  }
}

// The filter is a single 1 at its last tap, whose transform has a closed form. The convolution is then a shift.
TEST_P(Windows, WinogradTransformsComposeToAShift) {
  for (size_t index = 0; index < std::size(kWinogradSchemes); ++index) {
    const auto form = static_cast<WinogradForm>(index);
    const WinogradScheme& scheme = scheme_of(form);
    std::vector<double> finite(scheme.first_pair(), 0);
    for (int pair = 0; pair < scheme.pairs(); ++pair)
      finite.insert(finite.end(), {scheme.pair[pair], -scheme.pair[pair]});
    std::vector<double> filter;
    for (const double point : finite) {
      filter.push_back(std::pow(point, scheme.taps - 1));
      for (const double other : finite) filter.back() /= other == point ? 1 : point - other;
    }
    filter.push_back(1);

    const int64_t side = scheme.points();
    const int64_t count = is_square(form) ? side * side : side;
    const int64_t channels = k.lanes + 3;
    const int rows = is_square(form) ? scheme.outputs : 1;
    const Fenced input(count * channels, random);
    const Fenced points(count * channels);
    const Fenced out(rows * scheme.outputs * channels, random);
    const std::vector<float> addend(out.begin(), out.end());
    std::vector<const float*> pixels(count);
    for (int64_t i = 0; i < count; ++i) pixels[i] = &input[i * channels];
    ASSERT_TRUE(k.winograd_input(form, pixels.data(), channels, points.data(), channels));
    for (int64_t i = 0; i < count * channels; ++i)
      points[i] *=
          static_cast<float>(filter[i / channels % side] * (is_square(form) ? filter[i / channels / side] : 1));
    const int64_t line = scheme.outputs * channels;
    k.winograd_output(
        form, points.data(), channels, channels,
        {out.data(), line, channels, rows, scheme.outputs, {.addend = out.data(), .addend_stride = channels}, line});
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const int64_t row = is_square(form) ? i / line + scheme.taps - 1 : 0;
      ASSERT_NEAR(out[i], addend[i] + input[(row * side + scheme.taps - 1) * channels + i % line], 1e-5)
          << "form " << index;
    }

    for (int64_t i = 0; i < count; ++i) {
      const float kept = std::exchange(input[i * channels + 1], i % 2 == 0 ? NAN : kInfinity);
      EXPECT_FALSE(k.winograd_input(form, pixels.data(), channels, points.data(), channels))
          << "form " << index << ", pixel " << i;
      input[i * channels + 1] = kept;
    }
  }
}

}  // namespace
}  // namespace ortolan::engine
