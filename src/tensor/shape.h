#pragma once

#include <cstdint>
#include <optional>

#include "base/small_vector.h"

namespace ortolan::engine {

using Shape = SmallVector<int64_t, 6>;
// In elements. Zero repeats an element, and a negative stride walks backwards.
using Strides = Shape;
// Axis numbers. As a memory order, the outermost comes first.
using Axes = Shape;

// Fails for a negative dimension, and for a rank or size past the limits.
void check_shape(const Shape& shape);

// The product of the dimensions [first, end) of a checked shape.
inline int64_t element_count(const Shape& shape, size_t first = 0, size_t end = SIZE_MAX) {
  int64_t count = 1;
  for (size_t axis = first; axis < std::min(end, shape.size()); ++axis) count *= shape[axis];
  return count;
}

// Counts a negative axis from the back, and fails for one out of range.
size_t checked_axis(int64_t axis, size_t rank);

Axes row_major(size_t rank);
// Row-major, but with `axis` innermost. Axis 1 gives channels-last.
Axes with_innermost(size_t rank, size_t axis);
// The order in which the axes lie in memory. Axes that say nothing about it, being of size 1 or repeated, stay in
// place.
Axes memory_order(const Shape& shape, const Strides& strides);

Strides dense_strides(const Shape& shape);
Strides dense_strides(const Shape& shape, const Axes& order);
bool same_layout(const Shape& shape, const Strides& a, const Strides& b);

// The strides that show a tensor as one of the shape `target`, to which it must broadcast.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

// The strides that show the same elements in the same row-major order under another shape, if there are any.
std::optional<Strides> reshaped_strides(const Shape& shape, const Strides& strides, const Shape& target);

// The one stride that steps through all axes but `column_axis` in row-major order, if there is one.
std::optional<int64_t> row_stride(const Shape& shape, const Strides& strides, size_t column_axis);

// The offset of the element with a given row-major index among the first `rank` axes.
inline int64_t offset_of(int64_t index, const Shape& shape, const Strides& strides, size_t rank) {
  int64_t offset = 0;
  for (size_t axis = rank; axis-- > 0 && index > 0; index /= shape[axis]) offset += index % shape[axis] * strides[axis];
  return offset;
}

}  // namespace ortolan::engine
