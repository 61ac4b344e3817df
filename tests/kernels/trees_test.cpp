#include "kernels/trees.h"

#include "base/integers.h"
#include "support.h"

namespace ortolan::engine {
namespace {

ORTOLAN_KERNEL_SUITE(Trees);

TEST_P(Trees, ARankCountsTheThresholdsBelow) {
  for (int64_t count = 0; count < 256; ++count) {
    const FencedArray<int32_t> table(kRankPivots + round_up(count + 1, 16)), keys(60);
    std::ranges::fill(table, INT32_MAX);
    const std::span<int32_t> thresholds = table.subspan(kRankPivots);
    for (int i = 0; i < count; ++i) thresholds[i] = 2 * i - 200;
    for (size_t pivot = 0; pivot < thresholds.size() / 16; ++pivot) table[pivot] = thresholds[16 * pivot + 15];
    std::ranges::generate(keys, [&] { return between(-210, 2 * count - 190); });
    keys[0] = INT32_MIN;
    keys[2] = INT32_MAX;
    const FencedArray<int8_t> ranks(30);
    k.rank_keys(keys.data(), 2, 30, table.data(), ranks.data());
    for (size_t i = 0; i < 30; ++i)
      ASSERT_EQ(ranks[i] + 128, std::ranges::lower_bound(thresholds, keys[2 * i]) - thresholds.begin());
  }
}

TEST_P(Trees, AScanMovesEachRowThroughTheStates) {
  for (int64_t rows = 1; rows <= kScannedRows; ++rows) {
    const FencedArray<int8_t> ranks(3 * kScannedRows, random);
    const auto state = [&] { return static_cast<int8_t>(between(-2, 2) * 60); };
    std::vector<TreeStep> steps(between(0, 30));
    for (TreeStep& step : steps)
      step = {static_cast<uint32_t>(between(0, 2) * kScannedRows),
              static_cast<int8_t>(random()),
              state(),
              {state(), state()}};
    const FencedArray<uint8_t> states(kScannedRows, random);
    k.scan_tree(steps.data(), std::ssize(steps), ranks.data(), rows, states.data());
    for (int64_t row = 0; row < rows; ++row) {
      int8_t at = 0;
      for (const TreeStep& step : steps)
        at = at == step.state ? step.next[ranks[step.ranks + row] > step.threshold] : at;
      ASSERT_EQ(states[row], static_cast<uint8_t>(at));
    }
  }
}

}  // namespace
}  // namespace ortolan::engine
