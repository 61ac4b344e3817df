#include "kernels/dispatch.h"
#include "ops/elementwise/elementwise.h"
#include "ops/linear/matmul.h"
#include "ops/linear/narrow_matmul.h"
#include "ops/movement/slice.h"
#include "passes/passes.h"
#include "tensor/widen.h"

// Packed panels that follow each other in memory already are one wider matrix, so merging copies no weight.
namespace ortolan::engine {
namespace {

struct Projection {
  Node* product;
  Node* bias_add;  // may be null

  int64_t columns() const { return product->outputs[0]->fact.shape->back().value(); }
  Value* result() const { return (bias_add ? bias_add : product)->outputs[0]; }
  const Value* bias() const { return bias_add->inputs[bias_add->inputs[0] == product->outputs[0] ? 1 : 0]; }
};

std::optional<Projection> projection_of(Node* node) {
  if (!node->as<MatMul>() && !narrow_form(*node)) return std::nullopt;
  const auto is_fixed = [](const Value* input) { return input == nullptr || input->constant; };
  const Value* b = node->inputs[1];
  if (!std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_fixed) || !b->constant->packed ||
      b->constant->rank() != 2 || !node->outputs[0]->fact.shape)
    return std::nullopt;
  Node* user = node->outputs[0]->sole_user();
  Projection projection = {node, user && user->op->name() == "Add" ? user : nullptr};
  if (projection.columns() % kernels().panel_width != 0) return std::nullopt;
  if (projection.bias_add &&
      !(projection.bias()->constant && projection.bias()->constant->shape == Shape{projection.columns()}))
    return std::nullopt;
  // Whatever else could join this product's epilogue is worth more than the merge.
  const bool has_epilogue = std::ranges::any_of(projection.result()->users,
                                                [](const Node* user) { return instruction_of(*user).has_value(); });
  return has_epilogue || projection.result()->output_uses > 0 ? std::nullopt : std::optional(projection);
}

// Whether the second node differs only in its weights, each of which starts where the first one's ends.
bool continues(const Node& a, const Node& b) {
  const CodedColumns* form = narrow_form(a);
  if (a.inputs[0] != b.inputs[0] || (form == nullptr) != (narrow_form(b) == nullptr)) return false;
  if (form) {
    CodedColumns other = *narrow_form(b);
    other.columns = form->columns;
    if (other != *form) return false;
  } else if (a.inputs[1]->constant->shape[0] != b.inputs[1]->constant->shape[0]) {
    return false;
  }
  return std::equal(a.inputs.begin() + 1, a.inputs.end(), b.inputs.begin() + 1, [](const Value* x, const Value* y) {
    if (x == nullptr || y == nullptr) return x == y;
    const Tensor& first = *x->constant;
    const Tensor& second = *y->constant;
    return first.type == second.type && first.is_dense() && second.is_dense() && first.owner == second.owner &&
           first.data + first.bytes() == second.data;
  });
}

// All parts' weights for one input.
Value* joined(Graph& graph, std::span<const Projection> parts, size_t input) {
  if (parts[0].product->inputs[input] == nullptr) return nullptr;
  const CodedColumns* form = narrow_form(*parts[0].product);
  const size_t axis = form && form->bits < 16 ? 0 : 1;
  Tensor all = *parts[0].product->inputs[input]->constant;
  for (const Projection& part : parts.subspan(1)) all.shape[axis] += part.product->inputs[input]->constant->shape[axis];
  all.strides = dense_strides(all.shape);
  return graph.constant(std::move(all));
}

void merge(Graph& graph, std::span<const Projection> parts) {
  std::vector<Node*> nodes;
  std::vector<double> bias;
  Shape sizes;
  for (const Projection& part : parts) {
    nodes.push_back(part.product);
    if (part.bias_add) nodes.push_back(part.bias_add);
    sizes.push_back(part.columns());
    const std::vector<double> own =
        part.bias_add ? to_vector<double>(*part.bias()->constant) : std::vector<double>(sizes.back(), 0);
    bias.insert(bias.end(), own.begin(), own.end());
  }
  const Node& first = *parts[0].product;
  std::vector<Value*> inputs = {first.inputs[0]};
  for (size_t input = 1; input < first.inputs.size(); ++input) inputs.push_back(joined(graph, parts, input));
  OperatorPtr op = first.op;
  if (const CodedColumns* own = narrow_form(first)) {
    CodedColumns form = *own;
    form.columns = std::ssize(bias);
    op = narrow_matmul(form);
  }
  Builder builder(graph, parts[0].product, merged_origins(nodes));
  Value* all = builder.add(op, inputs);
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
    const std::optional<Projection> next = node->is_erased() ? std::nullopt : projection_of(node);
    if (!next) continue;
    if (!run.empty() && !continues(*run.back().product, *node)) flush();
    run.push_back(*next);
  }
  flush();
}

}  // namespace ortolan::engine
