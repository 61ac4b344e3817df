#pragma once

#include "graph/graph.h"

namespace ortolan::engine {

// A small integer tensor of expressions over the graph inputs' dimensions: a constant, or else a single node in place
// of whatever chain of Shape, Gather and Concat computed it. Every element must follow from the inputs.
Value* shape_value(Builder& builder, ElementType type, const Shape& shape, const Dims& elements);

inline constexpr std::string_view kShapeValue = "ShapeValue";

}  // namespace ortolan::engine
