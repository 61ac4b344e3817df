#include "kernels/dispatch.h"
#include "ops/elementwise/elementwise.h"
#include "ops/linear/matmul.h"
#include "ops/movement/slice.h"
#include "passes/passes.h"
#include "tensor/widen.h"

// Packed panels that follow each other in memory already are one wider matrix, so merging copies no weight.
namespace ortolan::engine {
namespace {

struct Projection {
  Node* product;
  Node* bias_add;  // may be null

  const Tensor& weights() const { return *product->inputs[1]->constant; }
  Value* result() const { return (bias_add ? bias_add : product)->outputs[0]; }
  const Value* bias() const { return bias_add->inputs[bias_add->inputs[0] == product->outputs[0] ? 1 : 0]; }
};

std::optional<Projection> projection_of(Node* node) {
  const Value* b = node->inputs[1];
  if (!b->constant || !b->constant->packed || b->constant->rank() != 2 ||
      b->constant->shape[1] % kernels().panel_width != 0)
    return std::nullopt;
  Node* user = node->outputs[0]->sole_user();
  Projection projection = {node, user && user->op->name() == "Add" ? user : nullptr};
  if (projection.bias_add &&
      !(projection.bias()->constant && projection.bias()->constant->shape == Shape{b->constant->shape[1]}))
    return std::nullopt;
  // Whatever else could join this product's epilogue is worth more than the merge.
  const bool has_epilogue = std::ranges::any_of(projection.result()->users,
                                                [](const Node* user) { return instruction_of(*user).has_value(); });
  return has_epilogue || projection.result()->output_uses > 0 ? std::nullopt : std::optional(projection);
}

void merge(Graph& graph, std::span<const Projection> parts) {
  std::vector<Node*> nodes;
  std::vector<double> bias;
  Shape sizes;
  for (const Projection& part : parts) {
    nodes.push_back(part.product);
    if (part.bias_add) nodes.push_back(part.bias_add);
    sizes.push_back(part.weights().shape[1]);
    const std::vector<double> own =
        part.bias_add ? to_vector<double>(*part.bias()->constant) : std::vector<double>(sizes.back(), 0);
    bias.insert(bias.end(), own.begin(), own.end());
  }
  Tensor weights = parts[0].weights();
  weights.shape[1] = std::ssize(bias);
  weights.strides = dense_strides(weights.shape);
  Builder builder(graph, parts[0].product, merged_origins(nodes));
  Value* all =
      builder.add(std::make_shared<MatMul>(), {parts[0].product->inputs[0], graph.constant(std::move(weights))});
  if (nodes.size() > parts.size())
    all =
        apply(builder, "Add", {all, graph.constant(make_tensor<double>(ElementType::Float, {std::ssize(bias)}, bias))});
  const Node& pieces = builder.add_node(split(-1), {all, builder.integers(sizes)}, parts.size());
  for (size_t i = 0; i < parts.size(); ++i) graph.replace(parts[i].result(), pieces.outputs[i]);
}

}  // namespace

void merge_projections(Graph& graph) {
  std::vector<Projection> run;
  const auto flush = [&] {
    if (run.size() > 1) merge(graph, run);
    run.clear();
  };
  for (Node* node : graph.nodes()) {
    const std::optional<Projection> next = node->as<MatMul>() ? projection_of(node) : std::nullopt;
    if (!next) continue;
    const Tensor* last = run.empty() ? nullptr : &run.back().weights();
    const bool continues = last && run[0].product->inputs[0] == node->inputs[0] &&
                           last->owner == next->weights().owner && last->shape[0] == next->weights().shape[0] &&
                           last->data + last->bytes() == next->weights().data;
    if (!continues) flush();
    run.push_back(*next);
  }
  flush();
}

}  // namespace ortolan::engine
