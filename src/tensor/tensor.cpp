#include "tensor/tensor.h"

namespace ortolan::engine {

Tensor Tensor::allocate(ElementType type, const Shape& shape) {
  Tensor tensor = borrow(type, shape, nullptr);
  tensor.owner = engine::allocate(tensor.bytes());
  tensor.data = tensor.owner.get();
  return tensor;
}

Tensor Tensor::zeros(ElementType type, const Shape& shape) {
  Tensor tensor = allocate(type, shape);
  tensor.clear();
  return tensor;
}

Tensor Tensor::borrow(ElementType type, const Shape& shape, void* data) {
  check_shape(shape);
  return {type, shape, dense_strides(shape), static_cast<std::byte*>(data)};
}

bool Tensor::is_dense() const {
  int64_t stride = 1;
  for (size_t axis = rank(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != stride) return count() == 0;
  }
  return true;
}

int64_t Tensor::distinct_count() const {
  int64_t count = 1;
  for (size_t axis = 0; axis < rank(); ++axis)
    count *= strides[axis] == 0 ? std::min<int64_t>(shape[axis], 1) : shape[axis];
  return count;
}

Range Tensor::extent() const {
  if (count() == 0) return {};
  Range reach = {0, 1};
  for (size_t axis = 0; axis < rank(); ++axis)
    (strides[axis] < 0 ? reach.begin : reach.end) += (shape[axis] - 1) * strides[axis];
  return reach;
}

Tensor Tensor::view(Shape view_shape, Strides view_strides, int64_t offset) const {
  const bool is_empty = element_count(view_shape) == 0;
  return {type, std::move(view_shape), std::move(view_strides), is_empty ? data : data + offset * element_size(type)};
}

Tensor Tensor::slice(size_t axis, int64_t first, int64_t size) const {
  Shape part = shape;
  part[axis] = size;
  return view(std::move(part), strides, first * strides[axis]);
}

}  // namespace ortolan::engine
