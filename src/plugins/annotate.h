#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// Makes a model what plugins expect: its nodes are in order, Constant nodes are initializers, and `inner_values` has
// the type and shape of every value that inference reaches. Afterwards each subgraph is the model's own, and may be
// changed.
void annotate(Model& model, const CustomOperators& custom);

void for_each_own_subgraph(ModelNode& node, FunctionRef<void(const std::string& attribute, ModelGraph&)> visit);

void sort_nodes(ModelGraph& graph);
// Also those that only such nodes used.
void drop_unused_nodes(ModelGraph& graph);

}  // namespace ortolan::engine
