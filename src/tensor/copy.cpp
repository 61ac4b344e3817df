#include "tensor/copy.h"

#include <bit>
#include <cstring>

#include "kernels/vectorized.h"
#include "tensor/container.h"
#include "tensor/strided_loop.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

// Each perfect shuffle of a square tile moves one bit of a byte's row number into its column number.
template <int kSide>
void transpose_bytes(const StridedLoop::Block& block) {
  constexpr int kHalf = kSide * kSide / 2;
  const StridedLoop::Cursor in = block.in[0];
  const StridedLoop::Cursor out = block.out;
  const auto shuffle = [](const std::byte* from, std::byte* to) {
    for (int64_t i = 0; i < kHalf; ++i) to[2 * i] = from[i], to[2 * i + 1] = from[kHalf + i];
  };
  for (int64_t r = 0, rows = block.rows; r < rows; r += kSide) {
    for (int64_t c = 0, columns = block.columns; c < columns; c += kSide) {
      // The last tiles overlap their neighbours.
      const int64_t row = std::min(r, rows - kSide);
      const int64_t column = std::min(c, columns - kSide);
      std::byte tiles[5][2 * kHalf];
      for (int64_t i = 0; i < kSide; ++i)
        std::memcpy(tiles[0] + i * kSide, in.data + (column + i) * in.column_stride + row, kSide);
      constexpr int kRounds = std::countr_zero(unsigned{kSide});
#pragma GCC unroll 4
      for (int round = 0; round < kRounds; ++round) shuffle(tiles[round], tiles[round + 1]);
      for (int64_t i = 0; i < kSide; ++i)
        std::memcpy(out.data + (row + i) * out.row_stride + column, tiles[kRounds] + i * kSide, kSide);
    }
  }
}

// With a constant stride, the loop vectorizes.
template <class T, int kStride>
void copy_spaced(const std::byte* from, int64_t count, T* to) {
  vectorized([=] {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i, from + i * kStride * sizeof(T), sizeof(T));
  });
}

template <class T>
void copy_block(const StridedLoop::Block& block) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  StridedLoop::Cursor in = block.in[0];
  StridedLoop::Cursor out = block.out;
  int64_t rows = block.rows;
  int64_t columns = block.columns;
  const bool transposes = out.column_stride == 1 && in.row_stride == 1 && in.column_stride > 1;
  if (kSize == 4 && transposes)
    return kernels().transpose(in.data, in.column_stride, out.data, out.row_stride, rows, columns);
  if (kSize == 1 && transposes && std::min(rows, columns) >= 8)
    return std::min(rows, columns) >= 16 ? transpose_bytes<16>(block) : transpose_bytes<8>(block);
  // A few columns are better copied one after another than with a call for each row.
  if (columns <= 4 && rows > 16) {
    std::swap(rows, columns);
    std::swap(in.row_stride, in.column_stride);
    std::swap(out.row_stride, out.column_stride);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* from = in.data + row * in.row_stride * kSize;
    T* to = reinterpret_cast<T*>(out.data) + row * out.row_stride;
    if (out.column_stride == 1 && in.column_stride == 1) {
      std::memcpy(to, from, columns * kSize);
    } else if (out.column_stride == 1 && in.column_stride == 0) {
      T value;
      std::memcpy(&value, from, kSize);
      std::fill_n(to, columns, value);
    } else if (kSize <= 4 && out.column_stride == 1 && in.column_stride == 2) {
      copy_spaced<T, 2>(from, columns, to);
    } else if (kSize == 1 && out.column_stride == 1 && in.column_stride == 3) {
      copy_spaced<T, 3>(from, columns, to);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i)
        std::memcpy(to + i * out.column_stride, from + i * in.column_stride * kSize, kSize);
    }
  }
}

}  // namespace

void copy(const Tensor& from, const Tensor& to, Team& team) {
  if (const int64_t bytes = to.bytes(); bytes <= 4096 && from.shape == to.shape && from.is_dense() && to.is_dense()) {
    std::copy_n(from.data, bytes, to.data);
    return;
  }
  const Tensor* inputs[] = {&from};
  with_element_size(element_size(to.type), [&]<class T>(T) {
    StridedLoop(to, inputs).run(team, 0.1 * sizeof(T), [](const StridedLoop::Block& block) { copy_block<T>(block); });
  });
}

Tensor dense_copy(const Tensor& tensor, Team& team) {
  if (tensor.type == ElementType::Container) return tensor.data ? Container::of(tensor).boxed() : tensor;
  Tensor result = Tensor::allocate(tensor.type, tensor.shape);
  copy(tensor, result, team);
  if (tensor.type != ElementType::String) return result;
  std::vector<std::string> texts(result.count());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = result.as<String>()[i].view();
  return string_tensor(tensor.shape, std::move(texts));
}

Tensor dense_copy(const Tensor& tensor) {
  Team alone(1);
  return dense_copy(tensor, alone);
}

}  // namespace ortolan::engine
