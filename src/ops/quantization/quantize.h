#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// From float32 in units of the scale. The zero point broadcasts, and may be null.
Value* to_quantized(Lowering& node, Value* steps, Value* zero_point, ElementType type);

// Gives a scale or zero point with an entry for each row of a matrix an axis for the columns. Null stays null.
Value* per_row(Lowering& node, Value* parameter);

// The exact int32 product of 8-bit matrices, less their zero points. Those may be null, and those of a may be per row.
Value* integer_product(Lowering& node, Value* a, Value* a_zero_point, Value* b, Value* b_zero_point);

}  // namespace ortolan::engine
