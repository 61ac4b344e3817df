#pragma once

#include "graph/graph.h"

namespace ortolan::engine {

// Computes a node whose inputs are all constants. A view shares its input's memory. Gives nothing if it would
// read or write much more than the inputs hold, or write more than `bytes_left`, which it lessens.
std::optional<std::vector<Tensor>> evaluate(const Node& node, Team& team, int64_t& bytes_left);

}  // namespace ortolan::engine
