#pragma once

#include "graph/body.h"
#include "graph/model.h"

namespace ortolan::engine {

// The graph inputs that a caller must feed: those without an initializer.
std::vector<ValueInfo> fed_inputs(const ModelGraph& graph);
// Those with one, which a caller may override from IR version 4 on.
std::vector<ValueInfo> overridable_inputs(const Model& model);

using BodyCompiler = FunctionRef<BodyPtr(Graph)>;

// Lowers a supported model to a graph with one meaning per operator, in which functions are expanded and subgraphs
// compiled. `inputs` become its inputs, and hide any initializers of their names.
Graph normalize(const Model& model, const std::vector<ValueInfo>& inputs, BodyCompiler compiler);

}  // namespace ortolan::engine
