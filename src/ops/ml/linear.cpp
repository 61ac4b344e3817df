#include "ops/elementwise/cast.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

Value* linear_scores(Lowering& node, int64_t targets) {
  Value* x = feature_rows(node);
  const auto intercepts = node.get_or<std::vector<float>>("intercepts");
  Value* weights = floats_like(node, node.get<std::vector<float>>("coefficients"), {targets, -1}, x);
  return node.emit("Gemm", {x, weights, intercepts.empty() ? nullptr : floats_like(node, intercepts, {targets}, x)},
                   {{"transB", 1}});
}

void lower_regressor(Lowering& node) {
  node.finish({cast(node, transformed(node, linear_scores(node, node.count("targets", 1)), post_transform_of(node)),
                    ElementType::Float)});
}

void lower_classifier(Lowering& node) {
  const int64_t classes = class_labels(node).count();
  const int64_t intercepts = std::ssize(node.get_or<std::vector<float>>("intercepts"));
  Value* scores = linear_scores(node, intercepts > 0 ? intercepts : classes);
  if (intercepts == 1 && classes == 2) scores = for_both_classes(node, scores, false);
  finish_classifier(node, best_class(node, scores), transformed(node, scores, post_transform_of(node)));
}

constexpr OperatorEntry kEntries[] = {
    {"LinearRegressor", 1, 1, lower_regressor, kExact},
    {"LinearClassifier", 1, 1, lower_classifier, kExact, 2},
};

}  // namespace

OperatorEntries ml_linear_operators() { return kEntries; }

}  // namespace ortolan::engine
