#include <unordered_map>

#include "ops/elementwise/fused.h"
#include "ops/linear/epilogue.h"
#include "passes/passes.h"

namespace ortolan::engine {
namespace {

// Float32 functions of one shape, in order of execution, of which only the last has users outside.
using Group = std::vector<Node*>;

bool is_private_to(const Value* value, const Group& group) {
  return value->output_uses == 0 && value->users.size() <= 2 * group.size() &&
         std::ranges::all_of(value->users, [&](const Node* user) { return std::ranges::contains(group, user); });
}

class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), nodes_(graph.nodes()) {
    for (size_t i = 0; i < nodes_.size(); ++i) position_[nodes_[i]] = i;
  }

  void run() {
    for (Node* root : std::views::reverse(nodes_)) {
      if (root->is_erased() || !instruction_of(*root)) continue;
      const Group group = grow(root);
      if (fuse_into_contraction(group) || group.size() == 1) continue;
      std::vector<Value*> inputs;
      auto op = std::make_shared<FusedElementwise>(*compile_vector_program(group, inputs));
      graph_.replace(root->outputs[0], Builder(graph_, root, merged_origins(group)).add(std::move(op), inputs));
    }
  }

 private:
  // A smaller operand would be computed again for each place that it broadcasts to.
  bool has_shape_of(const Value* value, const Node* root) const {
    const std::optional<Dims>& shape = root->outputs[0]->fact.shape;
    return shape && value->fact.shape && graph_.assumptions.equal(*value->fact.shape, *shape);
  }

  Group grow(Node* root) const {
    Group group = {root};
    for (bool has_grown = true; has_grown && group.size() < kLongestProgram;) {
      has_grown = std::ranges::any_of(Group(group.rbegin(), group.rend()), [&](const Node* member) {
        return std::ranges::any_of(member->inputs, [&](const Value* input) { return absorb(input, group); });
      });
    }
    return group;
  }

  bool absorb(const Value* value, Group& group) const {
    Node* node = value->producer;
    if (node == nullptr || std::ranges::contains(group, node) || !instruction_of(*node) ||
        !is_private_to(value, group) || !has_shape_of(value, group.back())) {
      return false;
    }
    // A branch that starts at a contraction of its own is better off as that one's epilogue.
    if (const Node* own = latest_contraction(node); own && group_has_other_contraction(group, own)) return false;
    Group larger = group;
    larger.insert(
        std::ranges::upper_bound(larger, position_.at(node), {}, [&](const Node* n) { return position_.at(n); }), node);
    std::vector<Value*> inputs;
    if (!compile_vector_program(larger, inputs)) return false;
    group = std::move(larger);
    return true;
  }

  // The latest contraction that reaches `node` through functions alone.
  const Node* latest_contraction(const Node* node, int depth = 0) const {
    if (node == nullptr || node->as<Contraction>())
      return node && !node->as<Contraction>()->has_epilogue() ? node : nullptr;
    const Node* latest = nullptr;
    for (size_t i = 0; depth < 6 && i < node->inputs.size() && instruction_of(*node); ++i) {
      if (node->inputs[i]->use_count() > 2) continue;
      const Node* found = latest_contraction(node->inputs[i]->producer, depth + 1);
      if (found && (!latest || position_.at(found) > position_.at(latest))) latest = found;
    }
    return latest;
  }

  bool group_has_other_contraction(const Group& group, const Node* own) const {
    const Node* latest = latest_contraction(group.back());
    return latest != nullptr && latest != own;
  }

  bool fuse_into_contraction(const Group& group) {
    Node* host = nullptr;
    for (const Node* member : group) {
      for (const Value* input : member->inputs) {
        const auto* op = produced_by<Contraction>(input);
        const bool is_later =
            op && !op->has_epilogue() && (!host || position_.at(input->producer) > position_.at(host));
        if (is_later && is_private_to(input, group) && has_shape_of(input, group.back())) host = input->producer;
      }
    }
    return host != nullptr && fuse_into(*host, group);
  }

  bool fuse_into(Node& host, Group rest) {
    const Contraction& op = *host.as<Contraction>();
    Node* root = rest.back();
    Value* result = host.outputs[0];
    const std::vector<const Fact*> facts = host.input_facts();
    const std::optional<Contraction::Fusion> fusion = op.fusion({facts, std::array{&result->fact}});
    if (!fusion) return false;
    Group all = rest;
    all.push_back(&host);
    const Dims& shape = *result->fact.shape;
    std::vector<Value*> inputs = host.inputs;
    Epilogue epilogue;

    // What the tile can do in registers comes off the front, as long as the running result has a single user.
    const auto next = [&](std::string_view name) {
      Node* user = rest.empty() ? nullptr : result->sole_user();
      return user && user->op->name() == name ? user : nullptr;
    };
    const auto take = [&](Node* node) {
      result = node->outputs[0];
      std::erase(rest, node);
    };
    while (Node* add = next("Add")) {
      Value* operand = add->inputs[add->inputs[0] == result ? 1 : 0];
      const Dims& dims = *operand->fact.shape;
      const size_t from_back = shape.size() - fusion->column_axis;
      const Dim& columns = shape[fusion->column_axis];
      if (std::ranges::contains(rest, operand->producer) || dims.size() < from_back ||
          dims[dims.size() - from_back] != columns)
        break;
      const bool is_bias = fusion->takes_bias && !epilogue.bias &&
                           std::ranges::count(dims, 1) + (columns == 1 ? 0 : 1) == std::ssize(dims);
      if (!is_bias && (!fusion->takes_addend || epilogue.addend)) break;
      (is_bias ? epilogue.bias : epilogue.addend) = inputs.size();
      inputs.push_back(operand);
      take(add);
    }
    if (Node* clamp = next("Clamp")) {
      epilogue.low = clamp->as<Elementwise>()->parameters.p;
      epilogue.high = clamp->as<Elementwise>()->parameters.q;
      take(clamp);
    }

    std::vector<Value*> operands = {result};
    std::optional<std::vector<Instruction>> program = compile_vector_program(rest, operands);
    if (!program) return false;
    epilogue.program = std::move(*program);
    epilogue.first_operand = inputs.size();
    inputs.insert(inputs.end(), operands.begin() + 1, operands.end());
    graph_.replace(root->outputs[0],
                   Builder(graph_, root, merged_origins(all)).add(op.with_epilogue(std::move(epilogue)), inputs));
    return true;
  }

  Graph& graph_;
  std::vector<Node*> nodes_;
  std::unordered_map<const Node*, size_t> position_;
};

}  // namespace

void fuse_elementwise(Graph& graph) { Fuser(graph).run(); }

}  // namespace ortolan::engine
