#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// The graph inputs that a caller must feed: those without an initializer.
std::vector<ValueInfo> fed_inputs(const ModelGraph& graph);
// Those with one, which a caller may override from IR version 4 on.
std::vector<ValueInfo> overridable_inputs(const Model& model);

// What the session contributes to a lowering.
struct LoweringHooks {
  const CustomOperators& custom_operators;
  FunctionRef<BodyPtr(Graph)> compile_body;
  // Called for each node. It throws to cancel the load.
  FunctionRef<void()> poll;
};

// Lowers a supported model to a graph with one meaning per operator, in which functions are expanded and subgraphs
// compiled. `inputs` become its inputs, and hide any initializers of their names.
Graph normalize(const Model& model, const std::vector<ValueInfo>& inputs, const LoweringHooks& hooks);

}  // namespace ortolan::engine
