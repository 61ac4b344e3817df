#include <gtest/gtest.h>

#include <random>

#include "graph/assumptions.h"

namespace ortolan::engine {
namespace {

class DimTest : public testing::Test {
 protected:
  const Dim a = Dim::input_symbol(0);
  const Dim b = Dim::input_symbol(1);
};

TEST_F(DimTest, AlgebraIsCanonical) {
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(floor_div(a * b * 384, a * b * 32), 12);
  EXPECT_EQ(floor_div(a * 6 + 7, 3), a * 2 + 2);
  EXPECT_EQ(min(a, a + 1), a);
  EXPECT_EQ(max(a, 0), a);
  EXPECT_EQ(min(a, b), min(b, a));
  EXPECT_TRUE(differ(a, -1));
  EXPECT_FALSE(differ(a, b));
  EXPECT_NE(Dim::unknown(), Dim::unknown());
}

TEST_F(DimTest, ConstantsReportOverflow) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, Error);
  EXPECT_THROW(floor_div(Dim(INT64_MIN), -1), Error);
  EXPECT_THROW(floor_div(a, 0), Error);
}

TEST_F(DimTest, RandomExpressionsKeepTheirValueAndBounds) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int checked = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t values[] = {static_cast<int64_t>(random() % 9), static_cast<int64_t>(random() % 9)};
    const auto constant = static_cast<int64_t>(random() % 9) - 4;
    std::vector<std::pair<Dim, int64_t>> made = {{a, values[0]}, {b, values[1]}, {constant, constant}, {2, 2}};
    for (int step = 0; step < 4; ++step) {
      const auto [x, i] = made[random() % made.size()];
      const auto [y, j] = made[random() % made.size()];
      switch (random() % 6) {
        case 0: made.emplace_back(x + y, i + j); break;
        case 1: made.emplace_back(x - y, i - j); break;
        case 2: made.emplace_back(x * y, i * j); break;
        case 3: made.emplace_back(min(x, y), std::min(i, j)); break;
        case 4: made.emplace_back(max(x, y), std::max(i, j)); break;
        default: made.emplace_back(j == 0 ? x : floor_div(x, y), j == 0 ? i : floor_div(i, j));
      }
    }
    const auto& [expression, value] = made.back();
    if (expression.is_unknown()) continue;
    ASSERT_EQ(expression.substitute([&](int symbol) { return Dim(values[symbol]); }), value) << to_text(expression);
    ASSERT_TRUE(expression.lowest() <= value && value <= expression.highest()) << to_text(expression);
    ++checked;
  }
  EXPECT_GT(checked, 2900);
}

TEST_F(DimTest, GuessesBecomeGuards) {
  EXPECT_FALSE(Assumptions().equal(a, b));
  Assumptions assumptions(true);
  EXPECT_FALSE(assumptions.equal(a, a + 1));
  EXPECT_FALSE(assumptions.equal(a, Dim::late_symbol(0)));
  EXPECT_FALSE(assumptions.has_guards());
  EXPECT_TRUE(assumptions.equal(a, b + 1));
  EXPECT_TRUE(assumptions.at_least(b, 2));
  const auto holds = [&](int64_t x, int64_t y) {
    return assumptions.hold_for([&](int symbol) { return Dim(symbol == 0 ? x : y); });
  };
  EXPECT_TRUE(holds(3, 2));
  EXPECT_FALSE(holds(3, 3));
  EXPECT_FALSE(holds(2, 1));
}

}  // namespace
}  // namespace ortolan::engine
