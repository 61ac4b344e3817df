#pragma once

#include <span>

#include "base/function_ref.h"
#include "base/team.h"
#include "tensor/tensor.h"

namespace ortolan::engine {

// Walks an output and any number of inputs that broadcast to it, in two-dimensional blocks and in the output's memory
// order. Axes that are contiguous in all of them count as one.
class StridedLoop {
 public:
  struct Cursor {
    std::byte* data;
    int64_t row_stride;
    int64_t column_stride;
  };

  struct Block {
    int64_t rows;
    int64_t columns;
    Cursor out;  // its column stride is 1 if the output is dense in some order
    SmallVector<Cursor, 4> in;
  };

  StridedLoop(const Tensor& output, std::span<const Tensor* const> inputs);

  void run(Team& team, double cycles_per_element, FunctionRef<void(const Block&)> body) const;

 private:
  struct Operand {
    std::byte* data;
    int64_t element_size;
  };

  int64_t stride(size_t axis, size_t operand) const { return strides_[axis * operands_.size() + operand]; }
  void swap_axes(size_t a, size_t b);

  SmallVector<Operand, 4> operands_;  // the output first
  Shape sizes_;                       // innermost first: columns, rows, and the axes around them
  SmallVector<int64_t, 16> strides_;
  bool transposes_ = false;
};

// Gives `output` the memory order of the largest input, so that channels-last stays channels-last.
void follow_memory_order(Tensor& output, std::span<const Tensor* const> inputs);

}  // namespace ortolan::engine
