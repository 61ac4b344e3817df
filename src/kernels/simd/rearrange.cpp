#include "kernels/simd/target.h"

// Sources are addressed as bytes, because weights lie in a model file at any offset.
namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

constexpr int64_t kSize = sizeof(float);

template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, const uint8_t* from) {
  return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(), from));
}

// Four elements from each of the source rows 0, 4, 8 and so on, one row to each 128-bit block.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* from, int64_t stride) {
  if constexpr (hn::MaxLanes(d) == 4) {
    return load_bytes(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + hn::MaxLanes(half) * stride, stride),
                       load_blocks(half, from, stride));
  }
}

// Four output rows of one vector each.
template <class D>
HWY_INLINE void transpose_block(D d, const uint8_t* from, int64_t stride, float* to, int64_t to_stride) {
  const auto r0 = load_blocks(d, from, stride);
  const auto r1 = load_blocks(d, from + stride, stride);
  const auto r2 = load_blocks(d, from + 2 * stride, stride);
  const auto r3 = load_blocks(d, from + 3 * stride, stride);
  const auto low02 = hn::InterleaveLower(d, r0, r2);
  const auto low13 = hn::InterleaveLower(d, r1, r3);
  const auto high02 = hn::InterleaveUpper(d, r0, r2);
  const auto high13 = hn::InterleaveUpper(d, r1, r3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * to_stride);
}

template <class D>
void transpose_blocks(D d, const uint8_t* from, int64_t stride, float* to, int64_t to_stride, int64_t rows,
                      int64_t columns) {
  for_each_vector<hn::MaxLanes(D())>(columns, [&](int64_t column) ORTOLAN_INLINE_LAMBDA {
    for_each_vector<4>(rows, [&](int64_t row) ORTOLAN_INLINE_LAMBDA {
      transpose_block(d, from + column * stride + row * kSize, stride, to + row * to_stride + column, to_stride);
    });
  });
}

void gather(const uint8_t* from, int64_t row_stride, int64_t column_stride, float* to, int64_t to_stride, int64_t rows,
            int64_t columns) {
  const auto one = [&](int64_t row, int64_t column) ORTOLAN_INLINE_LAMBDA {
    __builtin_memcpy(to + row * to_stride + column, from + (row * row_stride + column * column_stride) * kSize, kSize);
  };
  // The longer side runs innermost: images have three channels.
  if (rows > columns) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) one(row, column);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) one(row, column);
    }
  }
}

}  // namespace

void transpose(const void* source, int64_t source_stride, void* out, int64_t out_stride, int64_t rows,
               int64_t columns) {
  const auto* from = static_cast<const uint8_t*>(source);
  auto* to = static_cast<float*>(out);
  if (columns == 3 && out_stride == 3 && rows >= kLanes) {
    // The planes of a colour image.
    return for_each_vector(rows, [&](int64_t row) {
      const auto plane = [&](int64_t index) { return load_bytes(kF, from + (index * source_stride + row) * kSize); };
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), kF, to + 3 * row);
    });
  }
  if (rows == 3 && source_stride == 3 && columns >= kLanes && reinterpret_cast<uintptr_t>(from) % kSize == 0) {
    return for_each_vector(columns, [&](int64_t column) {
      V planes[3];
      hn::LoadInterleaved3(kF, static_cast<const float*>(source) + 3 * column, planes[0], planes[1], planes[2]);
      ORTOLAN_UNROLL for (int row = 0; row < 3; ++row) store(planes[row], to + row * out_stride + column);
    });
  }
  if (rows < 4 || columns < 4) return gather(from, 1, source_stride, to, out_stride, rows, columns);
  if (columns < kLanes)
    return transpose_blocks(hn::FixedTag<float, 4>(), from, source_stride * kSize, to, out_stride, rows, columns);
  transpose_blocks(kF, from, source_stride * kSize, to, out_stride, rows, columns);
}

void pack(const void* source, int64_t depth, int64_t columns, int64_t depth_stride, int64_t column_stride, float* out) {
  const auto* from = static_cast<const uint8_t*>(source);
  int64_t column = 0;
  if (column_stride == 1) {
    // A band of rows at a time, so that both the reads and the writes run through whole cache lines and few pages.
    constexpr int64_t kBand = 16;
    column = columns / kPanelWidth * kPanelWidth;
    for (int64_t band = 0; band < depth; band += kBand) {
      for (int64_t panel = 0; panel < column; panel += kPanelWidth) {
        for (int64_t k = band; k < smaller(band + kBand, depth); ++k) {
          ORTOLAN_UNROLL for (int i = 0; i < kPanelWidth; i += kLanes) {
            store(load_bytes(kF, from + (k * depth_stride + panel + i) * kSize),
                  out + panel * depth + k * kPanelWidth + i);
          }
        }
      }
    }
  }
  for (; column < columns && depth > 0; column += kPanelWidth) {
    const int64_t width = smaller(kPanelWidth, columns - column);
    const int64_t padded = parts_of(width, kLanes) * kLanes;
    const uint8_t* panel = from + column * column_stride * kSize;
    float* to = out + column * depth;
    for (int64_t k = 0; k < depth && width < padded; ++k) store(hn::Zero(kF), to + (k + 1) * padded - kLanes);
    if (column_stride == 1 && width >= kLanes) {
      for (int64_t k = 0; k < depth; ++k) {
        for_each_vector(width, [&](int64_t i) {
          store(load_bytes(kF, panel + (k * depth_stride + i) * kSize), to + k * padded + i);
        });
      }
    } else if (depth_stride == 1) {
      transpose(panel, column_stride, to, padded, depth, width);
    } else {
      gather(panel, depth_stride, column_stride, to, padded, depth, width);
    }
  }
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
