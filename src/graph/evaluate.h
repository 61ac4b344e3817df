#pragma once

#include "graph/graph.h"

namespace ortolan::engine {

// Computes a node whose inputs are all constants. A view shares its input's memory. Gives nothing if the outputs would
// take much more memory than the inputs.
std::optional<std::vector<Tensor>> evaluate(const Node& node, Team& team);

}  // namespace ortolan::engine
