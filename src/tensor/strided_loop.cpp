#include "tensor/strided_loop.h"

#include <cstdlib>

namespace ortolan::engine {

StridedLoop::StridedLoop(const Tensor& output, std::span<const Tensor* const> inputs) {
  const auto operand = [&](size_t index) -> const Tensor& { return index == 0 ? output : *inputs[index - 1]; };
  const size_t count = inputs.size() + 1;
  for (size_t i = 0; i < count; ++i) operands_.push_back({operand(i).data, element_size(operand(i).type)});

  if (output.is_dense() &&
      std::ranges::all_of(inputs, [&](const Tensor* x) { return x->shape == output.shape && x->is_dense(); })) {
    sizes_ = {output.count(), 1};
    strides_.resize(count, 1);
    strides_.resize(2 * count, 0);
    return;
  }
  const Axes order = memory_order(output.shape, output.strides);
  for (size_t position = order.size(); position-- > 0;) {
    const size_t axis = order[position];
    if (output.shape[axis] == 1) continue;
    bool continues = !sizes_.empty();
    for (size_t i = 0; i < count; ++i) {
      const Tensor& tensor = operand(i);
      const size_t added = output.rank() - tensor.rank();
      strides_.push_back(axis < added || tensor.shape[axis - added] == 1 ? 0 : tensor.strides[axis - added]);
      continues = continues && strides_.back() == stride(sizes_.size() - 1, i) * sizes_.back();
    }
    if (continues) {
      sizes_.back() *= output.shape[axis];
      strides_.resize(strides_.size() - count);
    } else {
      sizes_.push_back(output.shape[axis]);
    }
  }
  while (sizes_.size() < 2) {
    strides_.resize(strides_.size() + count, sizes_.empty() ? 1 : 0);
    sizes_.push_back(1);
  }

  // An input that is contiguous along some other axis gets that axis as the rows, which makes the block a transpose.
  // Two short rows are too few for that.
  for (size_t i = 1; i < count && !transposes_; ++i) {
    for (size_t axis = 1; axis < sizes_.size() && std::abs(stride(0, i)) > 1 && !transposes_; ++axis) {
      transposes_ = stride(axis, i) == 1 && (sizes_[axis] > 2 || sizes_[0] > 256);
      if (transposes_) swap_axes(1, axis);
    }
  }
  // A block of a few elements would cost more to reach than to do, so the longest axis becomes the rows.
  if (sizes_[0] * sizes_[1] < 32) {
    swap_axes(1, std::max_element(sizes_.begin() + 1, sizes_.end()) - sizes_.begin());
    transposes_ = false;
  }
}

void StridedLoop::swap_axes(size_t a, size_t b) {
  std::swap(sizes_[a], sizes_[b]);
  const size_t count = operands_.size();
  for (size_t i = 0; i < count; ++i) std::swap(strides_[a * count + i], strides_[b * count + i]);
}

void StridedLoop::run(Team& team, double cycles_per_element, FunctionRef<void(const Block&)> body) const {
  if (element_count(sizes_) == 0) return;
  constexpr int64_t kBlockElements = 4096;
  if (const int64_t count = sizes_[0] * sizes_[1]; count <= kBlockElements && count == element_count(sizes_)) {
    const auto cursor = [&](size_t i) { return Cursor{operands_[i].data, stride(1, i), stride(0, i)}; };
    Block only = {sizes_[1], sizes_[0], cursor(0), {}};
    for (size_t i = 1; i < operands_.size(); ++i) only.in.push_back(cursor(i));
    return body(only);
  }
  // Square blocks let a transpose use whole cache lines on both sides.
  const int64_t width =
      std::min(sizes_[0], transposes_ ? kBlockElements / std::min<int64_t>(sizes_[1], 64) : kBlockElements);
  const int64_t height = std::min(sizes_[1], kBlockElements / width);
  Shape grid = sizes_;
  grid[0] = ceil_div(sizes_[0], width);
  grid[1] = ceil_div(sizes_[1], height);

  const auto cycles = static_cast<int64_t>(cycles_per_element * static_cast<double>(width * height)) + 30;
  team.for_ranges(element_count(grid), cycles, [&](Range blocks, int) {
    Shape at(grid.size());
    for (int64_t axis = 0, rest = blocks.begin; rest > 0; rest /= grid[axis++]) at[axis] = rest % grid[axis];
    Block block{};
    block.in.resize(operands_.size() - 1);
    for (int64_t index = blocks.begin; index < blocks.end; ++index) {
      block.columns = std::min(width, sizes_[0] - at[0] * width);
      block.rows = std::min(height, sizes_[1] - at[1] * height);
      for (size_t i = 0; i < operands_.size(); ++i) {
        int64_t offset = at[0] * width * stride(0, i) + at[1] * height * stride(1, i);
        for (size_t axis = 2; axis < at.size(); ++axis) offset += at[axis] * stride(axis, i);
        (i == 0 ? block.out : block.in[i - 1]) =
            Cursor{operands_[i].data + offset * operands_[i].element_size, stride(1, i), stride(0, i)};
      }
      body(block);
      for (size_t axis = 0; axis < at.size() && ++at[axis] == grid[axis]; ++axis) at[axis] = 0;
    }
  });
}

void follow_memory_order(Tensor& output, std::span<const Tensor* const> inputs) {
  const Tensor* largest = *std::ranges::max_element(inputs, {}, &Tensor::distinct_count);
  const Strides strides = broadcast_strides(largest->shape, largest->strides, output.shape);
  output.strides = dense_strides(output.shape, memory_order(output.shape, strides));
}

}  // namespace ortolan::engine
