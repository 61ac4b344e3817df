#include "tensor/shape.h"

#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/limits.h"

namespace ortolan::engine {

void check_shape(const Shape& shape) {
  check(shape.size() <= limits::kRank, "a rank of {} is past the limit of {}", shape.size(), limits::kRank);
  int64_t count = 1;
  for (const int64_t size : shape) {
    check(size >= 0, "the shape {} has a negative dimension", shape);
    const bool overflows = __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
    check(!overflows && count <= limits::kElements, "the shape {} is past the limit of 2^48 elements", shape);
  }
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  check(axis >= -count && axis < count, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Axes row_major(size_t rank) {
  Axes order(rank);
  std::ranges::iota(order, 0);
  return order;
}

Axes with_innermost(size_t rank, size_t axis) {
  Axes order = row_major(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

Axes memory_order(const Shape& shape, const Strides& strides) {
  Axes order = row_major(shape.size());
  const auto tells = [&](size_t axis) { return shape[axis] > 1 && strides[axis] != 0; };
  for (size_t i = 0; i < order.size(); ++i) {
    for (size_t j = i + 1; j < order.size() && tells(i); ++j) {
      if (tells(j) && std::abs(strides[order[j]]) > std::abs(strides[order[i]])) std::swap(order[i], order[j]);
    }
  }
  return order;
}

Strides dense_strides(const Shape& shape) {
  Strides strides = shape;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

Strides dense_strides(const Shape& shape, const Axes& order) {
  Strides strides = shape;
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[order[i]]) strides[order[i]] = stride;
  return strides;
}

bool same_layout(const Shape& shape, const Strides& a, const Strides& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return element_count(shape) == 0;
  }
  return true;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size(), 0);
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) result[added + axis] = shape[axis] == 1 ? 0 : strides[axis];
  return result;
}

std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  if (element_count(shape) == 0) return dense_strides(target);
  Strides result = target;
  // From the innermost axis outwards, `run` elements with one common `stride` are still to be handed out.
  size_t source = shape.size();
  int64_t run = 1;
  int64_t stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (run % target[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return std::nullopt;
      run *= shape[source];
    }
    result[axis] = stride;
    stride *= target[axis];
    run /= target[axis];
  }
  return result;
}

std::optional<int64_t> row_stride(const Shape& shape, const Strides& strides, size_t column_axis) {
  if (element_count(shape) == 0) return 0;
  int64_t stride = 0;
  int64_t rows = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (axis == column_axis || shape[axis] <= 1) continue;
    if (rows == 1) stride = strides[axis];
    if (strides[axis] != stride * rows) return std::nullopt;
    rows *= shape[axis];
  }
  return stride;
}

}  // namespace ortolan::engine
