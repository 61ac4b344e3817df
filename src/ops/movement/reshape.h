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

// Appends axes of size 1 to x, so that in broadcasting its first axis meets `axis` of `other`.
Value* align_with_axis(Builder& builder, Value* x, Value* other, int64_t axis);

// Marks the axes of a list, which may be negative but may not repeat.
SmallVector<bool, 8> axis_set(const Shape& axes, size_t rank);

// One unknown for each element of a list whose length is known.
std::optional<Dims> elements_or_unknowns(const Inference& node, size_t input);

}  // namespace ortolan::engine
