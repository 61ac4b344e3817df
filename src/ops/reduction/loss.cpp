#include "ops/elementwise/cast.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

// The second input holds the labels, and the optional third a weight for each class.
Value* negative_log_likelihood(Lowering& node, Value* log_probabilities) {
  Value* labels = cast(node, node.input(1), ElementType::Int64);
  Value* ignored = node.find<int64_t>("ignore_index")
                       ? node.emit("Equal", {labels, node.emit("Squeeze", {Shape{node.integer("ignore_index", 0)}})})
                       : node.emit("Less", {labels, labels});
  const auto unless_ignored = [&](Value* x) { return node.emit("Where", {ignored, node.scalar(x->fact.type, 0), x}); };
  labels = unless_ignored(labels);
  Value* picked =
      node.emit("GatherElements", {log_probabilities, node.emit("Unsqueeze", {labels, Shape{1}})}, {{"axis", 1}});
  Value* weights =
      unless_ignored(node.input(2) ? node.emit("Gather", {node.input(2), labels}) : node.scalar(node.type(), 1));
  Value* loss =
      node.emit("Mul", {unless_ignored(node.emit("Neg", {node.emit("Squeeze", {picked, Shape{1}})})), weights});
  const auto total = [&](Value* x) { return node.emit("ReduceSum", {x}, {{"keepdims", 0}}); };
  switch (node.choice("reduction", {"mean", "sum", "none"})) {
    case 0: return node.emit("Div", {total(loss), total(weights)});
    case 1: return total(loss);
    default: return loss;
  }
}

void lower_cross_entropy(Lowering& node) {
  Value* log_probabilities = node.emit("LogSoftmax", {node.input(0)}, {{"axis", 1}});
  node.finish({negative_log_likelihood(node, log_probabilities), log_probabilities});
}

constexpr OperatorEntry kEntries[] = {
    {"NegativeLogLikelihoodLoss", 2, 3,
     [](Lowering& node) { node.finish({negative_log_likelihood(node, node.input(0))}); }},
    {"SoftmaxCrossEntropyLoss", 2, 3, lower_cross_entropy, kComputes, 2},
};

}  // namespace

OperatorEntries loss_operators() { return kEntries; }

}  // namespace ortolan::engine
