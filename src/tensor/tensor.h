#pragma once

#include <span>

#include "base/integers.h"
#include "base/memory.h"
#include "tensor/element_type.h"
#include "tensor/shape.h"

namespace ortolan::engine {

// Goes with a packed tensor. An operator may extend it to keep what it derives from the packed bytes.
struct PackedState {
  virtual ~PackedState() = default;
};

// A strided view of elements, which may also keep them alive.
struct Tensor {
  ElementType type = ElementType::Undefined;
  Shape shape = {};
  Strides strides = {};
  std::byte* data = nullptr;
  Memory owner = {};
  // If set, the bytes are in a form that only the operator that packed them understands, and the strides mean nothing.
  std::shared_ptr<PackedState> packed = {};

  // Row-major and uninitialized.
  static Tensor allocate(ElementType type, const Shape& shape);
  static Tensor zeros(ElementType type, const Shape& shape);
  static Tensor borrow(ElementType type, const Shape& shape, void* data);

  size_t rank() const { return shape.size(); }
  int64_t count() const { return element_count(shape); }
  // The size of a dense copy.
  int64_t bytes() const { return count() * element_size(type); }
  bool is_dense() const;
  // The number of elements that are not repetitions through a stride of zero.
  int64_t distinct_count() const;

  // The offsets from `data` that the strides reach, in elements.
  Range extent() const;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }

  // The elements of a dense tensor.
  template <class T>
  std::span<T> elements() const {
    return {as<T>(), static_cast<size_t>(count())};
  }

  // Sets every byte of a dense tensor to zero.
  void clear() const { std::fill_n(data, bytes(), std::byte{0}); }

  // These views do not keep the elements alive.
  Tensor view(Shape view_shape, Strides view_strides, int64_t offset = 0) const;
  Tensor broadcast_to(const Shape& target) const { return view(target, broadcast_strides(shape, strides, target)); }
  Tensor slice(size_t axis, int64_t first, int64_t size) const;
};

}  // namespace ortolan::engine
