#pragma once

#include <vector>

#include "tensor/tensor.h"

// Operations on rare types work on blocks of double, int64_t or uint64_t, so that each is written three times at most.
namespace ortolan::engine {

// Calls `function` with a value of the wide type that holds every value of `type`.
template <class F>
void with_wide_type(ElementType type, const F& function) {
  if ((kFloats | kSmallFloats).contains(type)) return function(double{});
  if (type == ElementType::Uint64) return function(uint64_t{});
  function(int64_t{});
}

// Calls `function` with a float or a double. Operators compute 16-bit floats as float32.
template <class F>
void with_float_type(ElementType type, const F& function) {
  type == ElementType::Double ? function(double{}) : function(float{});
}

// The source need not be aligned.
template <class Wide>
void widen(ElementType type, const std::byte* from, int64_t stride, int64_t count, Wide* to);

// Converts as Cast does: floats round to nearest and do not saturate, integers truncate and wrap, and anything but zero
// is true.
template <class Wide>
void narrow(const Wide* from, int64_t count, ElementType type, std::byte* to);

// The elements in row-major order.
template <class Wide>
std::vector<Wide> to_vector(const Tensor& tensor);

template <class Wide>
Tensor make_tensor(ElementType type, const Shape& shape, std::span<const Wide> values) {
  Tensor tensor = Tensor::allocate(type, shape);
  narrow(values.data(), tensor.count(), type, tensor.data);
  return tensor;
}

// Zero works for any type, and gives the empty string.
Tensor scalar_tensor(ElementType type, double value);

inline Tensor float_tensor(std::span<const float> values) {
  Tensor tensor = Tensor::allocate(ElementType::Float, {std::ssize(values)});
  std::ranges::copy(values, tensor.as<float>());
  return tensor;
}

inline Tensor integer_tensor(std::span<const int64_t> values) {
  return make_tensor(ElementType::Int64, {std::ssize(values)}, values);
}

}  // namespace ortolan::engine
