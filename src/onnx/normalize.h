#pragma once

#include "graph/graph.h"
#include "graph/model.h"

namespace ortolan::engine {

// The graph inputs that a caller feeds: those without an initializer.
std::vector<ValueInfo> fed_inputs(const ModelGraph& graph);

// Lowers standard ONNX to a graph with one meaning per operator. Its inputs are the `fed_inputs`, with a symbol of its
// own for each dimension that has no fixed size. Fails with a list of all the operators that we do not run.
Graph normalize(const Model& model);

}  // namespace ortolan::engine
