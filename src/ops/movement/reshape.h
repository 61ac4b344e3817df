#pragma once

#include "graph/graph.h"

namespace ortolan::engine {

// Shows the same elements in the same row-major order under another shape. It copies only if no strides can do that.
class Reshaping : public ViewOperator {
 public:
  using ViewOperator::ViewOperator;

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const final;
  void arrange(Arrangement& node) const final;

 protected:
  virtual std::optional<Dims> new_shape(Inference& node) const = 0;
};

class Transpose final : public ViewOperator {
 public:
  // No permutation means reversal.
  explicit Transpose(std::optional<Axes> permutation)
      : ViewOperator("Transpose"), permutation_(std::move(permutation)) {}

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;

  Axes permutation(size_t rank) const;

 private:
  std::optional<Axes> permutation_;
};

OperatorPtr transpose(Axes permutation);
OperatorPtr unsqueeze();

// Reads `shape` as ONNX does: 0 keeps a dimension and -1 takes the rest.
Value* reshape(Builder& builder, Value* x, const Shape& shape);
// Takes a shape input in which 0 means 0.
OperatorPtr reshape_exactly();

// Reshapes the first input by a rule over all the inputs' shapes, which also rejects those that do not fit. With these,
// a lowering needs to know no rank at load. Each rule in a lowering needs its own name.
using ShapeRule = std::function<Dims(Inference&)>;
Value* reshape_by(Builder& builder, std::string_view name, std::vector<Value*> inputs, ShapeRule rule);
// Likewise for a transposition.
Value* transpose_by(Builder& builder, std::string_view name, Value* x, std::function<Axes(size_t rank)> permutation);
// A vector stays as it is.
Value* swap_last_axes(Builder& builder, Value* x);
Value* move_axis(Builder& builder, Value* x, int64_t from, int64_t to);

Value* reshape_like(Builder& builder, Value* x, Value* other);
// From [images, channels, ...] to [images, channels, pixels].
Value* flatten_pixels(Builder& builder, Value* x);
// The same value, checked to have the shape of another.
Value* with_shape_of(Builder& builder, Value* x, Value* other);
// One axis as two, the first of which has that size, and the two axes from `axis` on as one.
Value* split_axis(Builder& builder, Value* x, int64_t axis, int64_t first_size);
Value* merge_axes(Builder& builder, Value* x, int64_t axis);

// Appends axes of size 1 to x, so that in broadcasting its first axis meets `axis` of `other`.
Value* align_with_axis(Builder& builder, Value* x, Value* other, int64_t axis);

// Marks the axes of a list, which may be negative but may not repeat.
SmallVector<bool, 8> axis_set(const Shape& axes, size_t rank);

// One unknown for each element of a list whose length is known.
std::optional<Dims> elements_or_unknowns(const Inference& node, size_t input);

}  // namespace ortolan::engine
