#include "ops/elementwise/runs.h"

#include "kernels/vectorized.h"
#include "tensor/copy.h"
#include "tensor/strided_loop.h"

namespace ortolan::engine {
namespace {

constexpr size_t kMostInputs = 3;
constexpr size_t kLargestElement = 16;

// Gives an input's share of each run, from where it lies if that is contiguous.
class Stage {
 public:
  const std::byte* fetch(const StridedLoop::Cursor& input, int64_t size, int64_t row, int64_t rows, int64_t column,
                         int64_t columns) {
    const std::byte* from = input.data + (row * input.row_stride + column * input.column_stride) * size;
    if (input.column_stride == 1 && (rows == 1 || input.row_stride == columns)) return from;
    // What repeats is here already.
    if (std::exchange(source_, from) == from && rows * columns <= count_) return room_;
    count_ = rows * columns;
    with_element_size(size, [&, row_step = input.row_stride, step = input.column_stride]<class T>(T) {
      const auto* source = reinterpret_cast<const T*>(from);
      auto* to = reinterpret_cast<T*>(room_);
      for (int64_t r = 0, height = rows, width = columns; r < height; ++r, to += width) {
        if (step == 0 && width > 8) {
          vectorized([=, value = source[r * row_step]] { std::fill_n(to, width, T(value)); });
        } else {
          for (int64_t c = 0; c < width; ++c) to[c] = source[r * row_step + c * step];
        }
      }
    });
    return room_;
  }

 private:
  alignas(kAlignment) std::byte room_[kLongestRun * kLargestElement];
  const std::byte* source_ = nullptr;
  int64_t count_ = 0;
};

}  // namespace

void map_runs(Execution& node, double cycles_per_element,
              FunctionRef<void(const std::byte* const*, int64_t, std::byte*)> function) {
  int64_t sizes[kMostInputs];
  for (size_t i = 0; i < node.inputs.size(); ++i) sizes[i] = element_size(node.in(i).type);
  const int64_t out_size = element_size(node.out().type);
  StridedLoop(node.out(), node.inputs).run(node.team, cycles_per_element, [&](const StridedLoop::Block& block) {
    Stage stages[kMostInputs];
    const std::byte* in[kMostInputs];
    // Short rows that follow each other in the output make one run.
    const bool joins_rows = block.columns < 64 && block.out.row_stride == block.columns;
    const int64_t height = joins_rows ? kLongestRun / block.columns : 1;
    for (int64_t row = 0; row < block.rows; row += height) {
      const int64_t rows = std::min(height, block.rows - row);
      for (int64_t column = 0; column < block.columns; column += kLongestRun) {
        const int64_t columns = std::min(kLongestRun, block.columns - column);
        for (size_t i = 0; i < block.in.size(); ++i)
          in[i] = stages[i].fetch(block.in[i], sizes[i], row, rows, column, columns);
        function(in, rows * columns, block.out.data + (row * block.out.row_stride + column) * out_size);
      }
    }
  });
}

}  // namespace ortolan::engine
