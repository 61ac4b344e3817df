#include <unordered_set>

#include "graph/evaluate.h"
#include "ops/movement/generators.h"
#include "ops/movement/reshape.h"
#include "passes/passes.h"

namespace ortolan::engine {
namespace {

class Simplifier {
 public:
  Simplifier(Graph& graph, Team& team, FoldingAllowance& allowance, bool spares_weights)
      : graph_(graph), team_(team), allowance_(allowance), spares_weights_(spares_weights) {}

  void visit(Node& node) {
    graph_.infer(node);
    if (!replace_known_elements(node) && !fold_constants(node) && !remove_identity(node)) merge_with_twin(node);
  }

 private:
  void replace_outputs(Node& node, const std::vector<Value*>& replacements) {
    for (size_t i = 0; i < replacements.size(); ++i) graph_.replace(node.outputs[i], replacements[i]);
  }

  bool replace_known_elements(Node& node) {
    const auto is_known = [](const Value* v) {
      return v->fact.elements && std::ranges::all_of(*v->fact.elements, &Dim::follows_from_inputs);
    };
    if (!std::ranges::all_of(node.outputs, is_known)) return false;
    Builder builder(graph_, &node, node.origins);
    std::vector<Value*> replacements;
    for (const Value* output : node.outputs) {
      const Fact& fact = output->fact;
      Value*& known = shape_values_[format("{}{}{}", fact.type, *fact.shape, *fact.elements)];
      if (known == nullptr || (known->producer && known->producer->is_erased()))
        known = shape_value(builder, fact.type, *to_constants(*fact.shape), *fact.elements);
      replacements.push_back(known);
    }
    // An unused output's replacement stays until the end of the pass.
    replace_outputs(node, replacements);
    return true;
  }

  bool fold_constants(Node& node) {
    if (!std::ranges::all_of(node.inputs, [](const Value* input) { return input == nullptr || input->constant; }))
      return false;
    if (spares_weights_ && widens_a_weight(node)) return false;
    std::optional<std::vector<Tensor>> results;
    try {
      const int64_t before = std::max<int64_t>(allowance_, 0);
      int64_t left = before;
      results = evaluate(node, team_, left);
      allowance_ -= before - left;
    } catch (const Error& error) {
      throw error.within(describe(node.origins, *node.op));
    }
    if (!results) return false;
    std::vector<Value*> constants;
    for (Tensor& result : *results) constants.push_back(graph_.constant(std::move(result)));
    replace_outputs(node, constants);
    return true;
  }

  bool remove_identity(Node& node) {
    if (node.inputs.empty() || !node.inputs[0] || node.outputs.size() != 1 || !node.inputs[0]->fact.shape) return false;
    const Fact& input = node.inputs[0]->fact;
    const auto* transpose = node.as<Transpose>();
    const std::string_view name = node.op->name();
    // These cannot move an element without changing the shape.
    const bool keeps_order = node.as<Reshaping>() || name == "Expand" || name == "Tile" || name == "Split" ||
                             (name == "Concat" && node.inputs.size() == 1);
    if (transpose ? transpose->permutation(input.rank()) != row_major(input.rank())
                  : !keeps_order || input.shape != node.outputs[0]->fact.shape)
      return false;
    graph_.replace(node.outputs[0], node.inputs[0]);
    return true;
  }

  void merge_with_twin(Node& node) {
    if (node.key.empty()) return;
    Node*& twin =
        seen_[std::string(reinterpret_cast<const char*>(node.inputs.data()), node.inputs.size() * sizeof(void*)) +
              node.key];
    if (twin == nullptr || twin->is_erased()) {
      twin = &node;
    } else {
      replace_outputs(node, twin->outputs);
    }
  }

  Graph& graph_;
  Team& team_;
  FoldingAllowance& allowance_;
  bool spares_weights_;
  std::unordered_map<std::string, Value*> shape_values_;
  std::unordered_map<std::string, Node*> seen_;
};

}  // namespace

void allow_folding(const Graph& graph, FoldingAllowance& allowance) {
  std::unordered_set<const std::byte*> counted;
  for (const Node& node : graph.all_nodes()) {
    for (const Value* input : node.inputs) {
      if (input && input->constant && counted.insert(input->constant->data).second)
        allowance += 16 * input->constant->distinct_count() * element_size(input->constant->type);
    }
  }
}

void simplify(Graph& graph, Team& team, FoldingAllowance& allowance, bool spares_weights) {
  Simplifier simplifier(graph, team, allowance, spares_weights);
  for (Node* node : graph.nodes()) {
    if (!node->is_erased()) simplifier.visit(*node);
  }
  graph.erase_unused();
}

}  // namespace ortolan::engine
