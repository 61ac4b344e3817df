#pragma once

#include "kernels/quantized.h"
#include "kernels/simd/target.h"

// What the products with narrow weights share.
namespace ortolan::engine::ORTOLAN_TARGET {

using Ints = hn::Vec<decltype(kI)>;
inline constexpr hn::Rebind<uint8_t, Floats> kByteLanes;

HWY_INLINE Ints load_words(const uint8_t* from) {
  return hn::BitCast(kI, hn::LoadU(hn::Repartition<uint8_t, Floats>(), from));
}

// Weights are read once, from memory.
template <int kBytes>
HWY_INLINE void prefetch_ahead(const void* address) {
  ORTOLAN_UNROLL for (int line = 0; line < kBytes; line += 64) __builtin_prefetch(beyond(address, 2048 + line), 0, 3);
}

template <class F>
HWY_INLINE void with_bits(int bits, const F& function) {
  if (bits == 2) return function.template operator()<2>();
  bits == 4 ? function.template operator()<4>() : function.template operator()<8>();
}

struct Strip {
  HWY_INLINE Strip(const NarrowWeights& w, int64_t index)
      : blocks(w.depth / w.block),
        codes(w.codes + index * w.depth * w.bits / 8 * kLanes),
        scales(w.scales ? w.scales + index * blocks * kLanes : nullptr),
        zeros(w.zeros ? w.zeros + index * parts_of(blocks * w.bits, 8) * kLanes : nullptr) {}

  HWY_INLINE V scale(int64_t block) const {
    prefetch_ahead<1>(scales + block * kLanes);
    return load(scales + block * kLanes);
  }

  template <int kBits>
  HWY_INLINE V zero(uint64_t block) const {
    if (zeros == nullptr) return splat(1 << (kBits - 1));
    const Ints bytes = hn::PromoteTo(kI, hn::LoadU(kByteLanes, zeros + block * kBits / 8 * kLanes));
    return hn::ConvertTo(kF, hn::And(hn::ShiftRightSame(bytes, block * kBits % 8), hn::Set(kI, (1 << kBits) - 1)));
  }

  int64_t blocks;
  const uint8_t* codes;
  const float* scales;
  const uint8_t* zeros;
};

HWY_INLINE void finish_strip(const NarrowProduct& p, int64_t row, int64_t column, V sum) {
  const int64_t count = p.columns - column;
  const auto part = [&](const float* from) ORTOLAN_INLINE_LAMBDA {
    return count >= kLanes ? load(from + column) : hn::LoadN(kF, from + column, count);
  };
  if (p.finish.bias) sum += part(p.finish.bias);
  if (p.finish.addend) sum += part(p.finish.addend + row * p.finish.addend_stride);
  sum = clamp(sum, splat(p.finish.low), splat(p.finish.high));
  float* to = p.c + row * p.c_stride + column;
  count >= kLanes ? store(sum, to) : hn::StoreN(sum, kF, to, count);
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
