#include "ops/ml/scores.h"

#include <limits>

#include "ops/elementwise/cast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/reshape.h"
#include "ops/text/lookup.h"
#include "tensor/widen.h"

namespace ortolan::engine {

PostTransform post_transform_of(const Lowering& node) {
  return static_cast<PostTransform>(
      node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Value* transformed(Lowering& node, Value* scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::None: return scores;
    case PostTransform::Softmax: return node.emit("Softmax", {scores});
    case PostTransform::Logistic: return node.emit("Sigmoid", {scores});
    case PostTransform::Probit: return apply(node, "Probit", {scores});
    case PostTransform::SoftmaxZero: break;
  }
  // Zeros take no part. A row of nothing else has equal shares.
  Value* is_zero = node.emit("LessOrEqual", {node.emit("Abs", {scores}), 1e-7});
  return node.emit(
      "Softmax",
      {node.emit("Where", {is_zero, node.scalar(scores->fact.type, std::numeric_limits<float>::lowest()), scores})});
}

Value* feature_rows(Lowering& node) {
  Value* x = cast(node, node.input(0), node.type() == ElementType::Double ? ElementType::Double : ElementType::Float);
  if (x->fact.shape && x->fact.rank() == 2) return x;
  return reshape_by(node, "FeatureRows", {x}, [](Inference& shapes) {
    shapes.expect_rank(0, 1, 2);
    return shapes.in(0).rank() == 2 ? shapes.shape(0) : Dims{1, shapes.shape(0)[0]};
  });
}

Value* floats_like(Lowering& node, const std::vector<float>& values, const Shape& shape, const Value* like) {
  return reshape(node, cast(node, node.graph.constant(float_tensor(values)), like->fact.type), shape);
}

Tensor class_labels(const Lowering& node) {
  return list_attribute(node, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"});
}

Value* for_both_classes(Lowering& node, Value* scores, bool are_probabilities) {
  Value* first = node.emit("Neg", {scores});
  return node.emit("Concat", {are_probabilities ? node.emit("Add", {first, 1.0}) : first, scores}, {{"axis", 1}});
}

Value* best_class(Lowering& node, Value* scores) {
  return node.emit("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}});
}

void finish_classifier(Lowering& node, Value* classes, Value* scores) {
  node.finish({node.emit("Gather", {node.graph.constant(class_labels(node)), classes}),
               cast(node, scores, ElementType::Float)});
}

}  // namespace ortolan::engine
