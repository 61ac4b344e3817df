#include "kernels/trees.h"

#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

constexpr hn::Repartition<int8_t, Floats> kBytes;
constexpr int kByteCount = 4 * kLanes;

HWY_INLINE int64_t count_below(const int32_t* sixteen, hn::Vec<decltype(kI)> key) {
  int64_t count = 0;
  ORTOLAN_UNROLL for (int i = 0; i < 16; i += kLanes) count +=
      hn::CountTrue(kI, hn::Gt(key, hn::LoadU(kI, sixteen + i)));
  return count;
}

template <int kVectors>
HWY_INLINE void scan(const TreeStep* steps, int64_t count, const int8_t* ranks, uint8_t* states) {
  hn::Vec<decltype(kBytes)> at[kVectors];
  ORTOLAN_UNROLL for (auto& state : at) state = hn::Zero(kBytes);
  for (const TreeStep* step = steps; step != steps + count; ++step) {
    const auto threshold = hn::Set(kBytes, step->threshold);
    const auto here = hn::Set(kBytes, step->state);
    const auto left = hn::Set(kBytes, step->next[0]);
    const auto right = hn::Set(kBytes, step->next[1]);
    ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto next =
          hn::IfThenElse(hn::Gt(hn::LoadU(kBytes, ranks + step->ranks + v * kByteCount), threshold), right, left);
      at[v] = hn::IfThenElse(hn::Eq(at[v], here), next, at[v]);
    }
  }
  ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v)
      hn::StoreU(at[v], kBytes, reinterpret_cast<int8_t*>(states) + v * kByteCount);
}

}  // namespace

void rank_keys(const int32_t* keys, int64_t stride, int64_t count, const int32_t* table, int8_t* ranks) {
  for (int64_t i = 0; i < count; ++i) {
    const auto key = hn::Set(kI, keys[i * stride]);
    const int64_t passed = 16 * count_below(table, key);
    ranks[i] = static_cast<int8_t>(passed + count_below(table + kRankPivots + passed, key) - 128);
  }
}

void scan_tree(const TreeStep* steps, int64_t count, const int8_t* ranks, int64_t rows, uint8_t* states) {
  constexpr int kMany = smaller(8, kScannedRows / kByteCount);
  for (int64_t row = 0; row < rows;) {
    const bool is_many = rows - row > kMany / 2 * kByteCount;
    is_many ? scan<kMany>(steps, count, ranks + row, states + row) : scan<2>(steps, count, ranks + row, states + row);
    row += (is_many ? kMany : 2) * kByteCount;
  }
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
