#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// Adds nothing if the value has that type already. Small floats saturate.
Value* cast(Builder& builder, Value* x, ElementType type);

// From a float to the nearest value that an integer type holds.
Value* rounded(Builder& builder, Value* x, ElementType type);

// Applies a linear function of float32 or float64 to any numbers. Integers are rounded afterwards, and the parts of
// complex numbers go through it one by one.
Value* interpolate(Builder& builder, Value* x, FunctionRef<Value*(Value*)> function);

// Before and after a lowering, as its Treatment says.
void widen_half_floats(Lowering& node, Treatment treatment);
void convert_results(Lowering& node);

}  // namespace ortolan::engine
