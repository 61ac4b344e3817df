#pragma once

#include "graph/operator.h"
#include "tensor/strided_loop.h"
#include "tensor/widen.h"

namespace ortolan::engine {

// Calls function(a, b, count, out) on widened runs of a node's one or two inputs, and narrows `out` into its output.
template <class Wide>
void map_widened(Execution& node, FunctionRef<void(const Wide*, const Wide*, int64_t, Wide*)> function) {
  static constexpr int64_t kRun = 256;
  const size_t last = node.inputs.size() - 1;
  const int64_t sizes[] = {element_size(node.in(0).type), element_size(node.in(last).type),
                           element_size(node.out().type)};
  StridedLoop(node.out(), node.inputs).run(node.team, 4, [&](const StridedLoop::Block& block) {
    Wide in[2][kRun];
    Wide out[kRun];
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; column += kRun) {
        const int64_t count = std::min(kRun, block.columns - column);
        const auto at = [&](const StridedLoop::Cursor& c, int64_t size) {
          return c.data + (row * c.row_stride + column * c.column_stride) * size;
        };
        for (size_t i = 0; i <= last; ++i)
          widen(node.in(i).type, at(block.in[i], sizes[i]), block.in[i].column_stride, count, in[i]);
        function(in[0], in[last], count, out);
        narrow(out, count, node.out().type, at(block.out, sizes[2]));
      }
    }
  });
}

}  // namespace ortolan::engine
