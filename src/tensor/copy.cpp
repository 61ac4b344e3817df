#include "tensor/copy.h"

#include <cstring>

#include "kernels/dispatch.h"
#include "tensor/container.h"
#include "tensor/strided_loop.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

// Eight rows of eight bytes trade halves, then quarters, then single bytes.
void transpose_bytes(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  uint64_t rows[8];
  for (int i = 0; i < 8; ++i) std::memcpy(&rows[i], from + i * from_stride, 8);
  const auto trade = [&](int distance, uint64_t mask) {
    for (int i = 0; i < 8; ++i) {
      if ((i & distance) != 0) continue;
      const uint64_t change = (rows[i] >> 8 * distance ^ rows[i + distance]) & mask;
      rows[i] ^= change << 8 * distance;
      rows[i + distance] ^= change;
    }
  };
  trade(4, 0x00000000ffffffff);
  trade(2, 0x0000ffff0000ffff);
  trade(1, 0x00ff00ff00ff00ff);
  for (int i = 0; i < 8; ++i) std::memcpy(to + i * to_stride, &rows[i], 8);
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
  if (kSize == 1 && transposes && rows >= 8 && columns >= 8) {
    // The last tiles overlap their neighbours.
    for (int64_t r = 0; r < rows; r += 8) {
      for (int64_t c = 0, row = std::min(r, rows - 8); c < columns; c += 8) {
        const int64_t column = std::min(c, columns - 8);
        transpose_bytes(in.data + column * in.column_stride + row, in.column_stride,
                        out.data + row * out.row_stride + column, out.row_stride);
      }
    }
    return;
  }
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
