#pragma once

#include "graph/lowering.h"

// What the regressors and classifiers share.
namespace ortolan::engine {

enum class PostTransform { None, Softmax, Logistic, SoftmaxZero, Probit };

PostTransform post_transform_of(const Lowering& node);
// Over rows of scores.
Value* transformed(Lowering& node, Value* scores, PostTransform transform);

// The first input as [rows, features]: float64 if it is that, and otherwise float32.
Value* feature_rows(Lowering& node);
// A list of floats as a constant in the type of `like`.
Value* floats_like(Lowering& node, const std::vector<float>& values, const Shape& shape, const Value* like);

Tensor class_labels(const Lowering& node);
// From [rows, 1] scores of the second class to scores of both: as its negative, or as what is left of 1.
Value* for_both_classes(Lowering& node, Value* scores, bool are_probabilities);
Value* best_class(Lowering& node, Value* scores);
// Ends with the labels of the chosen classes, and the scores as float32.
void finish_classifier(Lowering& node, Value* classes, Value* scores);

// [rows of a, rows of b]
Value* squared_distances(Builder& builder, Value* a, Value* b);

}  // namespace ortolan::engine
