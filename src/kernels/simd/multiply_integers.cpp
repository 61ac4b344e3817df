#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

constexpr hn::Repartition<int16_t, Floats> kShorts;
constexpr int kRows = 4;

template <int kHeight>
void tile(const IntegerProduct& p, const int16_t* a, int32_t* c) {
  hn::Vec<decltype(kI)> sums[kHeight][2];
  ORTOLAN_UNROLL for (int r = 0; r < kHeight; ++r) sums[r][0] = sums[r][1] = hn::Zero(kI);
  const auto add_pair = [&](int64_t k, size_t bytes) ORTOLAN_INLINE_LAMBDA {
    const auto left = hn::LoadU(kShorts, p.b + k * 2 * kLanes);
    const auto right = hn::LoadU(kShorts, p.b + (k + 1) * 2 * kLanes);
    ORTOLAN_UNROLL for (int r = 0; r < kHeight; ++r) {
      int32_t both = 0;
      __builtin_memcpy(&both, a + r * p.a_stride + k, bytes);
      const auto pair = hn::BitCast(kShorts, hn::Set(kI, both));
      sums[r][0] = hn::Add(sums[r][0], hn::WidenMulPairwiseAdd(kI, pair, left));
      sums[r][1] = hn::Add(sums[r][1], hn::WidenMulPairwiseAdd(kI, pair, right));
    }
  };
  for (int64_t k = 0; k + 2 <= p.depth; k += 2) add_pair(k, 4);
  if (p.depth % 2 != 0) add_pair(p.depth - 1, 2);
  ORTOLAN_UNROLL for (int r = 0; r < kHeight; ++r) {
    int32_t* row = c + r * p.c_stride;
    if (p.columns == 2 * kLanes) {
      hn::StoreU(sums[r][0], kI, row);
      hn::StoreU(sums[r][1], kI, row + kLanes);
    } else {
      hn::StoreN(sums[r][0], kI, row, p.columns);
      if (p.columns > kLanes) hn::StoreN(sums[r][1], kI, row + kLanes, p.columns - kLanes);
    }
  }
}

}  // namespace

void multiply_integers(const IntegerProduct& p) {
  int64_t row = 0;
  for (; row + kRows <= p.rows; row += kRows) tile<kRows>(p, p.a + row * p.a_stride, p.c + row * p.c_stride);
  for (; row < p.rows; ++row) tile<1>(p, p.a + row * p.a_stride, p.c + row * p.c_stride);
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
