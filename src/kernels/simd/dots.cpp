#include "kernels/simd/narrow.h"

// The products of 8-bit integers. This file is also compiled for the processors that have instructions for them.
namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr bool kHasDots = true;
#else
constexpr bool kHasDots = false;
#endif

// Without VNNI, x86 adds each two products of bytes in 16 bits, where they may saturate. They cannot if the two left
// bytes add up to at most 256, and nearly all of a network's activations do once they are shifted. The few others are
// taken out and multiplied apart. Where they are many, all are widened to 16 bits, which is a quarter slower.
constexpr bool kAvoidsSaturation = !kHasDots && kLanes >= 8;
constexpr int64_t kWordsPerOutlier = 12;

using Left = hwy::If<HWY_ARCH_ARM, int8_t, uint8_t>;
constexpr hn::Repartition<Left, Floats> kLeft;
constexpr hn::Repartition<int8_t, Floats> kRight;
constexpr hn::Repartition<int16_t, Floats> kShorts;

HWY_INLINE Ints word_at(const void* address) {
  int32_t word = 0;
  __builtin_memcpy(&word, address, sizeof word);
  return hn::Set(kI, word);
}

// sum += the dot product of each four bytes. See add_product for why this is spelled out.
HWY_INLINE void add_quads(Ints& sum, Ints left, Ints right) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
#elif defined(__ARM_FEATURE_DOTPROD)
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(left.raw), "w"(right.raw));
#else
  sum = hn::SumOfMulQuadAccumulate(kI, hn::BitCast(kLeft, left), hn::BitCast(kRight, right), sum);
#endif
}

using Shorts = hn::Vec<decltype(kShorts)>;
constexpr hn::Repartition<uint8_t, Floats> kBytes;
constexpr int64_t kVectorBytes = int64_t{4} * kLanes;

template <bool kAreWide>
HWY_INLINE void add_products(Ints& sum, Ints left, Ints right) {
#if HWY_ARCH_X86 && HWY_MAX_BYTES >= 32
  if constexpr (kAvoidsSaturation) {
    alignas(64) static constexpr int32_t kOnes[16] = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
                                                      0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001,
                                                      0x10001, 0x10001, 0x10001, 0x10001};
    Ints products;
    if constexpr (kAreWide) {
      asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum.raw), "=&v"(products.raw)
                   : "v"(left.raw), "v"(right.raw));
    } else {
      // A full tile leaves no register for the ones.
      asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                   : "+v"(sum.raw), "=&v"(products.raw)
                   : "v"(left.raw), "v"(right.raw), "m"(kOnes));
    }
    return;
  }
#endif
  add_quads(sum, left, right);
}

// Wide numbers are in this order within their word: 0, 2, 1, 3.
HWY_INLINE Ints widened_half(Ints words, int half) {
  const Shorts pairs = hn::BitCast(kShorts, words);
  return hn::BitCast(kI, hn::ShiftRight<8>(half == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
}

// Calls visit(offset, flipped bytes) along a row. Past the depth there is `padding`.
template <class Visit>
HWY_INLINE void for_each_part(const LeftRows& job, int64_t row, uint8_t padding, const Visit& visit) {
  const uint8_t* from = job.from + row * job.stride;
  const auto flip = hn::Set(kBytes, job.flip);
  int64_t i = 0;
  for (; i + kVectorBytes <= job.depth; i += kVectorBytes) visit(i, hn::Xor(hn::LoadU(kBytes, from + i), flip));
  if (i == job.depth) return;
  const bool may_read_on = job.stride == job.depth && (job.rows - row) * job.depth - i >= kVectorBytes;
  const auto rest = may_read_on ? hn::LoadU(kBytes, from + i) : hn::LoadN(kBytes, from + i, job.depth - i);
  visit(i, hn::IfThenElse(hn::FirstN(kBytes, job.depth - i), hn::Xor(rest, flip), hn::Set(kBytes, padding)));
}

// Returns false if there are too many outliers.
HWY_INLINE bool take_out_outliers(const LeftRows& job, PreparedRows& out) {
  auto* room = static_cast<uint8_t*>(job.room);
  auto* const firsts = reinterpret_cast<int64_t*>(room + job.rows * out.stride);
  auto* const outliers = reinterpret_cast<Outlier*>(firsts + job.rows + 1);
  const int64_t most = job.rows * job.depth / 4 / kWordsPerOutlier;
  const int shift = static_cast<int>(smaller(larger(job.zero - 64, 0), 128));
  const auto shifts = hn::Set(kBytes, shift);
  int64_t count = 0;
  for (int64_t row = 0; row < job.rows && count <= most; ++row, room += out.stride) {
    firsts[row] = count;
    for_each_part(job, row, shift, [&](int64_t i, auto bytes) ORTOLAN_INLINE_LAMBDA {
      const auto shifted = hn::SaturatedSub(bytes, shifts);
      const auto is_high =
          hn::Gt(hn::SatWidenMulPairwiseAdd(kShorts, shifted, hn::Set(kRight, 1)), hn::Set(kShorts, 256));
      const Ints excess =
          hn::Or(hn::BitCast(kI, hn::VecFromMask(kShorts, is_high)), hn::BitCast(kI, hn::SaturatedSub(shifts, bytes)));
      const auto fits = hn::Eq(excess, hn::Zero(kI));
      hn::StoreU(hn::IfThenElseZero(fits, hn::BitCast(kI, shifted)), kI, reinterpret_cast<int32_t*>(room + i));
      uint64_t places = ~hn::BitsFromMask(kI, fits) & ((1U << kLanes) - 1);
      if (places == 0) return;
      alignas(64) uint8_t all[kVectorBytes];
      hn::Store(bytes, kBytes, all);
      for (; places != 0 && count <= most; places &= places - 1) {
        const int64_t at = int64_t{4} * __builtin_ctzll(places);
        const auto number = [&](int k) ORTOLAN_INLINE_LAMBDA { return static_cast<int16_t>(all[at + k] - shift); };
        outliers[count++] = {static_cast<int32_t>((i + at) / 4), {number(0), number(2), number(1), number(3)}};
      }
    });
  }
  firsts[job.rows] = count;
  if (count <= most) out = {out.data, out.stride, shift, false, outliers, firsts};
  return count <= most;
}

PreparedRows prepare_rows(const LeftRows& given) {
  const LeftRows job = given;
  for (int64_t row = 0; job.sums && row < job.rows; ++row) {
    constexpr uint8_t kSign = hwy::IsSigned<Left>() ? 0x80 : 0;
    const hn::Repartition<uint64_t, Floats> longs;
    auto sums = hn::Zero(longs);
    for_each_part(job, row, kSign, [&](int64_t, auto bytes) ORTOLAN_INLINE_LAMBDA {
      sums = hn::Add(sums, hn::SumsOf8(hn::Xor(bytes, hn::Set(kBytes, kSign))));
    });
    job.sums[row] = static_cast<int32_t>(hn::ReduceSum(longs, sums) - kSign * job.depth);
  }
  if (!kAvoidsSaturation && job.flip == 0 && job.depth % 4 == 0) return {job.from, job.stride};
  auto* const room = static_cast<uint8_t*>(job.room);
  // An odd number of vectors keeps the rows of a tile in different cache sets.
  PreparedRows out = {room, (parts_of(job.depth, kVectorBytes) | 1) * kVectorBytes};
  if (kAvoidsSaturation && take_out_outliers(job, out)) return out;
  out.are_wide = kAvoidsSaturation;
  out.stride *= kAvoidsSaturation ? 2 : 1;
  for (int64_t row = 0; row < job.rows; ++row) {
    uint8_t* to = room + row * out.stride;
    for_each_part(job, row, 0, [&](int64_t i, auto bytes) ORTOLAN_INLINE_LAMBDA {
      if constexpr (kAvoidsSaturation) {
        const hn::Repartition<uint16_t, Floats> pairs;
        const auto even = hn::And(hn::BitCast(pairs, bytes), hn::Set(pairs, 0xff));
        hn::StoreInterleaved2(hn::BitCast(kI, even), hn::BitCast(kI, hn::ShiftRight<8>(hn::BitCast(pairs, bytes))), kI,
                              reinterpret_cast<int32_t*>(to + 2 * i));
      } else {
        hn::StoreU(bytes, kBytes, to + i);
      }
    });
  }
  return out;
}

// `count` tiles, one below the other. They share the work of fetching the next panel.
template <bool kAreWide, int kRows, int kVectors>
HWY_NOINLINE void tiles(const IntegerProduct& p, int64_t row, int64_t count, const int8_t* panel, int32_t* c,
                        uintptr_t& ahead, int64_t ahead_step) {
  constexpr int64_t kWordBytes = kAreWide ? 8 : 4;
  uintptr_t prefetch = ahead;
  for (; count > 0; --count, row += kRows) {
    Ints sums[kRows][kVectors];
    const uint8_t* ends[kRows];
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kI);
      hide(ends[r] = p.a.data + (p.first_row + row + r) * p.a.stride + kWordBytes * p.words);
    }
    const int8_t* b = panel;
    for (int64_t k = -p.words; k != 0; ++k, b += kVectors * kVectorBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      hide(prefetch += ahead_step);
      ORTOLAN_UNROLL for (int half = 0; half < kWordBytes / 4; ++half) {
        Ints right[kVectors];
        hide(b);
        ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) {
          right[v] = hn::BitCast(kI, hn::LoadU(kRight, b + v * kVectorBytes));
          if (kAreWide) right[v] = widened_half(right[v], half);
        }
        ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
          const Ints left = word_at(ends[r] + kWordBytes * k + int64_t{4} * half);
          ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) add_products<kAreWide>(sums[r][v], left, right[v]);
        }
      }
    }
    int32_t* to = c + row * p.c_stride;
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      ORTOLAN_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], kI, to + v * kLanes);
      hide(to += p.c_stride);
    }
  }
  ahead = prefetch;
}

using Tiles = decltype(&tiles<false, 1, 1>);

template <bool kWide, int kVectors>
constexpr Tiles kByRows[kTileRows] = {tiles<kWide, 1, kVectors>, tiles<kWide, 2, kVectors>, tiles<kWide, 3, kVectors>,
                                      tiles<kWide, 4, kVectors>, tiles<kWide, 5, kVectors>, tiles<kWide, 6, kVectors>};
template <bool kWide>
constexpr const Tiles* kByVectors[] = {kByRows<kWide, 1>, kByRows<kWide, 2>, kByRows<kWide, smaller(3, kPanelVectors)>,
                                       kByRows<kWide, kPanelVectors>};

HWY_INLINE void add_outliers(const IntegerProduct& p) {
  const int64_t* firsts = p.a.first_outliers + p.first_row;
  for (int64_t row = 0; row < p.rows; ++row) {
    int32_t* c = p.c + row * p.c_stride;
    for (const Outlier* outlier = p.a.outliers + firsts[row]; outlier != p.a.outliers + firsts[row + 1]; ++outlier) {
      const Ints halves[] = {word_at(outlier->numbers), word_at(outlier->numbers + 2)};
      const auto add = [&](const int8_t* b, int32_t* to) ORTOLAN_INLINE_LAMBDA {
        const Ints right = hn::BitCast(kI, hn::LoadU(kRight, b));
        const auto product = [&](int half) ORTOLAN_INLINE_LAMBDA {
          return hn::WidenMulPairwiseAdd(kI, hn::BitCast(kShorts, halves[half]),
                                         hn::BitCast(kShorts, widened_half(right, half)));
        };
        hn::StoreU(hn::Add(hn::LoadU(kI, to), hn::Add(product(0), product(1))), kI, to);
      };
      const int64_t word = outlier->word;
      int64_t column = 0;
      for (; column + kPanelWidth <= p.columns; column += kPanelWidth) {
        ORTOLAN_UNROLL for (int i = 0; i < kPanelWidth; i += kLanes)
            add(p.b + 4 * (column * p.words + word * kPanelWidth + i), c + column + i);
      }
      for (int64_t i = 0; column + i < p.columns; i += kLanes)
        add(p.b + 4 * (column * p.words + word * (p.columns - column) + i), c + column + i);
    }
  }
}

void multiply_integers(const IntegerProduct& given) {
  const IntegerProduct p = given;
  const int64_t count = parts_of(p.rows, kTileRows);
  const int64_t height = p.rows / count;
  const int64_t taller = p.rows % count;
  const int64_t panel_bytes = p.words * kPanelWidth * 4;
  const int64_t ahead_step = parts_of(int64_t{4} * kPanelWidth, count);
  const Tiles* const* by_vectors = p.a.are_wide ? kByVectors<kAvoidsSaturation> : kByVectors<false>;
  const int8_t* panel = p.b;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth, panel += panel_bytes) {
    const Tiles* by_rows = by_vectors[smaller(p.columns - column, kPanelWidth) / kLanes - 1];
    uintptr_t ahead = reinterpret_cast<uintptr_t>(panel) + (count == 1 ? 4096 : larger(panel_bytes, 4096));
    if (taller > 0) by_rows[height](p, 0, taller, panel, p.c + column, ahead, ahead_step);
    by_rows[height - 1](p, taller * (height + 1), count - taller, panel, p.c + column, ahead, ahead_step);
  }
  if (kAvoidsSaturation && !p.a.are_wide) add_outliers(p);
}

// The sums of one block of codes times one row. Codes of up to 4 bits are too small to saturate 16 bits within 32
// steps.
template <int kBits>
class BlockSums {
 public:
  HWY_INLINE void add(Ints codes, Ints activations) {
    if constexpr (kGoesThroughShorts) {
      shorts_ =
          hn::Add(shorts_, hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(hn::Repartition<uint8_t, Floats>(), codes),
                                                      hn::BitCast(kRight, activations)));
      keep_order(shorts_);
    } else {
      add_quads(sums, codes, activations);
    }
  }

  HWY_INLINE void widen() {
    if constexpr (kGoesThroughShorts) sums = hn::Add(sums, hn::WidenMulPairwiseAdd(kI, shorts_, hn::Set(kShorts, 1)));
    shorts_ = hn::Zero(kShorts);
  }

  Ints sums = hn::Zero(kI);

 private:
  static constexpr bool kGoesThroughShorts = !kHasDots && HWY_ARCH_X86 && kBits < 8;

  hn::Vec<decltype(kShorts)> shorts_ = hn::Zero(kShorts);
};

// kUnit divides the block.
template <int kBits, int kUnit, int kRows>
HWY_NOINLINE void rounded_tile(const NarrowProduct& p, int64_t row, int64_t column) {
  constexpr int kPlanes = 8 / kBits;
  // A left operand that is signed takes 8-bit codes less 128.
  constexpr bool kIsShifted = kBits == 8 && hwy::IsSigned<Left>();
  const Strip strip(p.weights, p.first_strip + column / kLanes);
  const int64_t depth = p.weights.depth;
  const int64_t units = p.weights.block / kUnit;
  const uint8_t* codes = strip.codes;
  const int8_t* x = p.rounded.codes + row * depth;
  const float* factors = p.rounded.scales + row * strip.blocks * 2;
  V totals[kRows];
  ORTOLAN_UNROLL for (V& total : totals) total = hn::Zero(kF);
  for (int64_t block = 0; block < strip.blocks; ++block, factors += 2) {
    BlockSums<kBits> sums[kRows];
    int64_t left = units;
    do {
      prefetch_ahead<kUnit * kBits / 8 * kLanes>(codes);
      ORTOLAN_UNROLL for (int word = 0; word < kUnit * kBits / 32; ++word, codes += 4 * kLanes) {
        const Ints packed = load_words(codes);
        ORTOLAN_UNROLL for (int plane = 0; plane < kPlanes; ++plane) {
          Ints part = kBits == 8 ? packed
                                 : hn::And(hn::ShiftRightSame(packed, plane * kBits),
                                           hn::Set(kI, ((1 << kBits) - 1) * int64_t{0x01010101} & INT32_MAX));
          if (kIsShifted) part = hn::Xor(part, hn::Set(kI, static_cast<int32_t>(0x80808080)));
          ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) sums[r].add(
              part, word_at(x + r * depth + (word * kPlanes + plane) * 4));
        }
      }
      ORTOLAN_UNROLL for (auto& sum : sums) sum.widen();
      x += kUnit;
    } while (--left > 0);
    const V scale = strip.scale(block);
    const V zero = kIsShifted ? strip.zero<kBits>(block) - splat(128) : strip.zero<kBits>(block);
    ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) {
      const float* own = factors + r * strip.blocks * 2;
      totals[r] = hn::MulAdd(hn::NegMulAdd(zero, splat(own[1]), hn::ConvertTo(kF, sums[r].sums)), scale * splat(own[0]),
                             totals[r]);
    }
  }
  ORTOLAN_UNROLL for (int r = 0; r < kRows; ++r) finish_strip(p, row + r, column, totals[r]);
}

template <int kBits, int kUnit>
void multiply_rounded(const NarrowProduct& p) {
  constexpr decltype(&rounded_tile<4, 32, 1>) kByHeight[] = {
      rounded_tile<kBits, kUnit, 1>, rounded_tile<kBits, kUnit, 2>, rounded_tile<kBits, kUnit, 3>,
      rounded_tile<kBits, kUnit, 4>};
  for (int64_t column = 0; column < p.columns; column += kLanes) {
    for (int64_t row = 0; row < p.rows; row += 4) kByHeight[smaller(p.rows - row, 4) - 1](p, row, column);
  }
}

void multiply_rounded(const NarrowProduct& p) {
  with_bits(p.weights.bits, [&]<int kBits>() {
    p.weights.block == 16 ? multiply_rounded<kBits, 16>(p) : multiply_rounded<kBits, 32>(p);
  });
}

}  // namespace

extern const DotKernels kDots;
constinit const DotKernels kDots = {std::is_signed_v<Left>, prepare_rows, multiply_integers, multiply_rounded};

}  // namespace ortolan::engine::ORTOLAN_TARGET
