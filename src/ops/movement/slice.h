#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// Its optional second input lists the sizes. Without one the parts are equal, but for a shorter last one.
OperatorPtr split(int64_t axis);

// Shows the windows that slide along an axis. The axis then counts the windows, and a new last one walks within each.
// The size and the step are integer scalars.
Value* sliding_windows(Builder& builder, Value* x, int64_t axis, Value* size, Value* step, int64_t dilation = 1);

// The size of an axis, as an int64 scalar.
Value* size_of(Lowering& node, Value* x, int64_t axis);
// The bounds are integers, as constants or as values with one element.
Value* slice(Lowering& node, Value* x, int64_t axis, const std::variant<int64_t, Value*>& start,
             const std::variant<int64_t, Value*>& end = INT64_MAX, int64_t step = 1);

}  // namespace ortolan::engine
