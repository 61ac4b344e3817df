#include "kernels/simd/narrow.h"

#include "kernels/simd/halves.h"

// Narrow weights against float32 activations, and the rounding of those to 8 bits.
namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// Calls visit(k, its place among 16, the weights) along the depth.
template <int kBits, class Visit>
HWY_INLINE void for_each_code(const NarrowWeights& w, int64_t index, const Visit& visit) {
  constexpr int kPerWord = 32 / kBits;
  const Strip strip(w, index);
  const uint8_t* codes = strip.codes;
  const int64_t size = w.block;
  for (int64_t block = 0, k = 0; block < strip.blocks; ++block) {
    const V scale = strip.scale(block);
    const Ints zero = hn::ConvertInRangeTo(kI, strip.zero<kBits>(block));
    for (const int64_t end = k + size; k < end; k += 16) {
      prefetch_ahead<2 * kBits * kLanes>(codes);
      ORTOLAN_UNROLL for (int word = 0; word < 16 / kPerWord; ++word, codes += 4 * kLanes) {
        const Ints packed = load_words(codes);
        ORTOLAN_UNROLL for (int i = 0; i < kPerWord; ++i) {
          const Ints code = hn::And(hn::ShiftRightSame(packed, i * kBits), hn::Set(kI, (1 << kBits) - 1));
          visit(k + word * kPerWord + i, word * kPerWord + i, hn::ConvertTo(kF, hn::Sub(code, zero)) * scale);
        }
      }
    }
  }
}

template <class Half, class Visit>
HWY_INLINE void for_each_half(const NarrowWeights& w, int64_t index, const Visit& visit) {
  const hn::Rebind<Half, Floats> d;
  const int64_t depth = w.depth;
  const Half* from = reinterpret_cast<const Half*>(w.codes) + index * depth * kLanes;
  int64_t k = 0;
  for (; k + 16 <= depth; k += 16) {
    prefetch_ahead<32 * kLanes>(from + k * kLanes);
    ORTOLAN_UNROLL for (int i = 0; i < 16; ++i)
        visit(k + i, i, widened_half<Half>(hn::LoadU(d, from + (k + i) * kLanes)));
  }
  for (; k < depth; ++k) visit(k, 0, widened_half<Half>(hn::LoadU(d, from + k * kLanes)));
}

template <class Visit>
HWY_INLINE void for_each_weight(const NarrowWeights& w, int64_t index, const Visit& visit) {
  if (w.bits == 16)
    return w.is_bfloat ? for_each_half<hwy::bfloat16_t>(w, index, visit)
                       : for_each_half<hwy::float16_t>(w, index, visit);
  with_bits(w.bits, [&]<int kBits>() ORTOLAN_INLINE_LAMBDA { for_each_code<kBits>(w, index, visit); });
}

template <int kRows>
HWY_NOINLINE void float_rows(const NarrowProduct& p) {
  // Enough sums to hide the latency of each.
  constexpr int kChains = kRows <= 2 ? 4 : 2;
  const float* a = p.a;
  const int64_t stride = p.a_stride;
  for (int64_t column = 0; column < p.columns; column += kLanes) {
    V sums[kRows][kChains];
    ORTOLAN_UNROLL for (int i = 0; i < kRows * kChains; ++i) sums[i / kChains][i % kChains] = hn::Zero(kF);
    for_each_weight(p.weights, p.first_strip + column / kLanes,
                    [&](int64_t k, int place, V weights) ORTOLAN_INLINE_LAMBDA {
                      ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r)
                          add_product(sums[r][place % kChains], splat(a[r * stride + k]), weights);
                    });
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOLAN_UNROLL for (int chain = 1; chain < kChains; ++chain) sums[r][0] += sums[r][chain];
      finish_strip(p, r, column, sums[r][0]);
    }
  }
}

}  // namespace

void multiply_narrow(const NarrowProduct& p) {
  constexpr decltype(&float_rows<1>) kByRows[NarrowProduct::kMostFloatRows] = {float_rows<1>, float_rows<2>,
                                                                               float_rows<3>, float_rows<4>};
  kByRows[p.rows - 1](p);
}

void widen_strip(const NarrowWeights& weights, int64_t strip, float* out, int64_t stride) {
  for_each_weight(weights, strip,
                  [=](int64_t k, int /*place*/, V values) ORTOLAN_INLINE_LAMBDA { store(values, out + k * stride); });
}

void round_row(const NarrowWeights& weights, const float* x, const RoundedRows& out) {
  const hn::FixedTag<float, 4> four;
  const hn::FixedTag<int32_t, 4> integers;
  const hn::FixedTag<int16_t, 8> shorts;
  const hn::FixedTag<int8_t, 16> bytes;
  // The bytes of a word of codes hold neighbours, so a plane of it has every second or fourth one.
  alignas(16) static constexpr int8_t kOrders[3][16] = {{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15},
                                                        {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15},
                                                        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
  const auto order = hn::Load(bytes, kOrders[weights.bits / 4]);
  const int64_t size = weights.block;
  float* factors = out.scales;
  for (int64_t first = 0; first < weights.depth; first += size, factors += 2) {
    // As integers, magnitudes keep their order and NaN is the largest.
    Ints peak = hn::Zero(kI);
    for (int64_t k = first; k < first + size; k += kLanes) peak = hn::Max(peak, hn::BitCast(kI, hn::Abs(load(x + k))));
    const float largest = hn::GetLane(hn::BitCast(kF, hn::MaxOfLanes(kI, peak)));
    const auto factor = hn::Set(four, largest > 0x1p-120F ? 127 / largest : 0);
    auto sums = hn::Zero(integers);
    for (int64_t k = first; k < first + size; k += 16) {
      const auto pair = [&](int64_t at) ORTOLAN_INLINE_LAMBDA {
        const auto low = hn::NearestInt(hn::LoadU(four, x + at) * factor);
        const auto high = hn::NearestInt(hn::LoadU(four, x + at + 4) * factor);
        sums = hn::Add(sums, hn::Add(low, high));
        return hn::OrderedDemote2To(shorts, low, high);
      };
      const auto front = pair(k);
      hn::StoreU(hn::TableLookupBytes(hn::OrderedDemote2To(bytes, front, pair(k + 8)), order), bytes, out.codes + k);
    }
    factors[0] = largest / 127;
    factors[1] = static_cast<float>(hn::ReduceSum(integers, sums));
  }
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
