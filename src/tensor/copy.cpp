#include "tensor/copy.h"

#include <cstring>

#include "kernels/dispatch.h"
#include "tensor/container.h"
#include "tensor/strided_loop.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

template <class T>
void copy_block(const StridedLoop::Block& block) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  const StridedLoop::Cursor in = block.in[0];
  const StridedLoop::Cursor out = block.out;
  const int64_t columns = block.columns;
  if (kSize == 4 && out.column_stride == 1 && in.row_stride == 1 && in.column_stride > 1) {
    return kernels().transpose(in.data, in.column_stride, out.data, out.row_stride, block.rows, columns);
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    const std::byte* from = in.data + row * in.row_stride * kSize;
    T* to = reinterpret_cast<T*>(out.data) + row * out.row_stride;
    if (out.column_stride == 1 && in.column_stride == 1) {
      std::memcpy(to, from, columns * kSize);
    } else if (out.column_stride == 1 && in.column_stride == 0) {
      T value;
      std::memcpy(&value, from, kSize);
      std::fill_n(to, columns, value);
    } else {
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
