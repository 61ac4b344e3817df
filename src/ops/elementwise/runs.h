#pragma once

#include "graph/operator.h"
#include "tensor/widen.h"

namespace ortolan::engine {

inline constexpr int64_t kLongestRun = 1024;

// Calls `function` on contiguous runs of a node's output and of its inputs, up to three, however those broadcast.
void map_runs(Execution& node, double cycles_per_element,
              FunctionRef<void(const std::byte* const* in, int64_t count, std::byte* out)> function);

// Calls function(a, b, count, out) on widened runs of a node's one or two inputs, and narrows `out` into its output.
template <class Wide>
void map_widened(Execution& node, FunctionRef<void(const Wide*, const Wide*, int64_t, Wide*)> function) {
  const size_t last = node.inputs.size() - 1;
  map_runs(node, 4, [&](const std::byte* const* in, int64_t count, std::byte* out) {
    Wide wide[3][kLongestRun];
    for (size_t i = 0; i <= last; ++i) widen(node.in(i).type, in[i], 1, count, wide[i]);
    function(wide[0], wide[last], count, wide[2]);
    narrow(wide[2], count, node.out().type, out);
  });
}

}  // namespace ortolan::engine
