#include "kernels/simd/target.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// In a wide group, all lanes of a vector read the same input. In a narrow one, each few lanes do.
enum class Kind { Depthwise, WideGroups, NarrowGroups, Max, Sum };

// kPixels outputs of all channels. Each input vector is loaded once per window row, and serves every output that it
// reaches.
template <Kind kKind, int kWidth, int kStride, int kPixels, bool kAtEdge, class D>
HWY_NOINLINE void block(const Sliding& s, int64_t pixel) {
  constexpr D d;
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  constexpr bool kConvolves = kKind != Kind::Max && kKind != Kind::Sum;
  using Vector = hn::Vec<D>;
  const int64_t group = kKind == Kind::WideGroups || kKind == Kind::NarrowGroups ? s.group : 1;
  const int64_t step = s.step;
  const int64_t channels = s.channels;
  const int64_t out_step = s.out_step;
  float* const out = s.out + pixel * out_step;
  for_each_vector<hn::MaxLanes(d)>(channels, [&](int64_t c) ORTOLAN_INLINE_LAMBDA {
    const Vector start =
        s.finish.bias ? hn::LoadU(d, s.finish.bias + c) : hn::Set(d, kKind == Kind::Max ? -kInfinity : 0.0F);
    Vector sums[kPixels];
    ORTOLAN_UNROLL for (Vector& sum : sums) sum = start;
    const int64_t group_start = kKind == Kind::WideGroups ? c - c % group : c;
    for (const WindowRow* row = s.rows; row != s.rows + s.row_count; ++row) {
      for (int64_t input = 0; input < group; ++input) {
        Vector weights[kWidth];
        if constexpr (kConvolves) {
          ORTOLAN_UNROLL for (int t = 0; t < kWidth; ++t) weights[t] =
              hn::LoadU(d, row->weights + input * s.group_step + t * channels + c);
        }
        const hn::RebindToSigned<D> di;
        const auto lanes =
            hn::IndicesFromVec(d, (hn::Iota(di, 0) & hn::Set(di, static_cast<int>(-group))) +
                                      hn::Set(di, kKind == Kind::NarrowGroups ? static_cast<int>(input) : 0));
        const int64_t first = row->first - pixel * kStride;
        const int64_t end = row->end - pixel * kStride;
        const float* const source = row->source;
        int64_t offset = group_start + (kKind == Kind::WideGroups ? input : 0) - first * step;
        ORTOLAN_UNROLL for (int j = 0; j < kColumns; ++j, offset += step) {
          hide(offset);
          if (kAtEdge && (j < first || j >= end)) continue;
          Vector x = kKind == Kind::WideGroups ? hn::Set(d, source[offset]) : hn::LoadU(d, source + offset);
          if constexpr (kKind == Kind::NarrowGroups) x = hn::TableLookupLanes(x, lanes);
          ORTOLAN_UNROLL for (int t = 0; t < kWidth; ++t) {
            if (j < t || (j - t) % kStride != 0 || (j - t) / kStride >= kPixels) continue;
            Vector& sum = sums[(j - t) / kStride];
            if constexpr (kConvolves) add_product(sum, x, weights[t]);
            if constexpr (kKind == Kind::Max) sum = at_least(sum, x);
            if constexpr (kKind == Kind::Sum) sum = hn::Add(sum, x);
          }
        }
      }
    }
    const Vector low = hn::Set(d, s.finish.low);
    const Vector high = hn::Set(d, s.finish.high);
    ORTOLAN_UNROLL for (int p = 0; p < kPixels; ++p) {
      hn::StoreU(kConvolves ? clamp(sums[p], low, high) : sums[p], d, out + p * out_step + c);
    }
  });
}

template <Kind kKind, int kWidth, int kStride, int kPixels, class D>
void blocks(const Sliding& s) {
  int64_t first = 0;
  int64_t end = INT64_MAX;
  for (int64_t r = 0; r < s.row_count; ++r) {
    first = larger(first, s.rows[r].first);
    end = smaller(end, s.rows[r].end);
  }
  for_each_vector<kPixels>(s.pixels, [&](int64_t pixel) {
    if (pixel * kStride >= first && (pixel + kPixels - 1) * kStride + kWidth <= end) {
      block<kKind, kWidth, kStride, kPixels, false, D>(s, pixel);
    } else {
      block<kKind, kWidth, kStride, kPixels, true, D>(s, pixel);
    }
  });
}

// Seven or eight sums hide the latency of a multiplication, and fit in 16 registers beside seven weights.
template <Kind kKind, int kWidth, int kStride>
void slide(const Sliding& s) {
  if (s.pixels < 4) return blocks<kKind, kWidth, kStride, 1, Floats>(s);
  const int64_t by4 = parts_of(s.pixels, 4) * 5;
  const int64_t by7 = parts_of(s.pixels, 7) * 7;
  const int64_t by8 = parts_of(s.pixels, 8) * 8;
  if (s.pixels < 7 || by4 < smaller(by7, by8)) return blocks<kKind, kWidth, kStride, 4, Floats>(s);
  if (by7 < by8) return blocks<kKind, kWidth, kStride, 7, Floats>(s);
  blocks<kKind, kWidth, kStride, 8, Floats>(s);
}

template <Kind kKind>
void slide_single_taps(const Sliding& s) {
  using One = hn::CappedTag<float, 1>;
  if (s.channels >= kLanes) return slide<kKind, 1, 1>(s);
  s.pixels < 8 ? blocks<kKind, 1, 1, 1, One>(s) : blocks<kKind, 1, 1, 8, One>(s);
}

template <int kWidth, Kind kKind = Kind::Depthwise>
void convolve(const Sliding& s) {
  s.stride == 1 ? slide<kKind, kWidth, 1>(s) : slide<kKind, kWidth, 2>(s);
}

template <Kind kKind>
void convolve_groups(const Sliding& s) {
  s.width == 3 ? convolve<3, kKind>(s) : slide<kKind, 1, 1>(s);
}

}  // namespace

void depthwise(const Sliding& sliding) {
  if (sliding.group >= kLanes) return convolve_groups<Kind::WideGroups>(sliding);
  if (sliding.group > 1) return convolve_groups<Kind::NarrowGroups>(sliding);
  switch (sliding.width) {
    case 3: return convolve<3>(sliding);
    case 5: return convolve<5>(sliding);
    case 7: return convolve<7>(sliding);
    default: return slide_single_taps<Kind::Depthwise>(sliding);
  }
}

void max_pool(const Sliding& sliding) { slide_single_taps<Kind::Max>(sliding); }
void sum_pool(const Sliding& sliding) { slide_single_taps<Kind::Sum>(sliding); }

}  // namespace ortolan::engine::ORTOLAN_TARGET
