#include "ops/control/opaque.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

// A branch is often valid only for the shapes that its condition tests for. Then it fails when it is taken, not at
// load.
struct Branch {
  BodyPtr body;
  std::optional<Error> error;
  size_t first_input = 0;
  size_t input_count = 0;
};

// The inputs are the condition, and what each branch captures.
class If final : public Opaque {
 public:
  If(const std::vector<Fact>& results, std::array<Branch, 2> branches)
      : Opaque("If", results), branches_(std::move(branches)) {}

  bool is_repeatable() const override { return false; }

  void run(Execution& node) const override {
    const Branch& branch = branches_[only_integer(node.in(0), "the condition") != 0 ? 0 : 1];
    if (branch.error) throw Error(*branch.error);
    branch.body->run(node.inputs.subspan(branch.first_input, branch.input_count), node.outputs, node);
  }

 private:
  std::array<Branch, 2> branches_;
};

void lower_if(Lowering& node) {
  check(node.type() == ElementType::Bool, ErrorCode::InvalidGraph, "the condition is {}, but must be bool",
        describe_type(node.input(0)->fact));
  const ModelGraph* graphs[] = {&node.subgraph("then_branch"), &node.subgraph("else_branch")};
  for (const ModelGraph* graph : graphs) {
    check(graph->outputs.size() == node.output_count(), ErrorCode::InvalidGraph,
          "it has {} outputs, but a branch has {}", node.output_count(), graph->outputs.size());
  }
  if (const std::optional<Tensor> known = known_elements(node.input(0)->fact))
    return node.finish(node.scope.expand(*graphs[only_integer(*known, "the condition") != 0 ? 0 : 1], {}));

  std::vector<Value*> inputs = node.inputs();
  std::vector<Fact> results;
  std::array<Branch, 2> branches;
  for (const size_t side : {0, 1}) {
    try {
      Subgraph branch = node.scope.lower(*graphs[side], {});
      for (size_t i = 0; i < node.output_count(); ++i) {
        const Fact& fact = branch.graph.outputs()[i]->fact;
        if (i == results.size()) results.push_back(fact);
        results[i] = common_fact(results[i], fact);
      }
      branches[side] = {node.scope.compile(std::move(branch.graph)), {}, inputs.size(), branch.captures.size()};
      inputs.insert(inputs.end(), branch.captures.begin(), branch.captures.end());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::InvalidArgument || branches[0].error) throw;
      branches[side].error = error;
    }
  }
  node.finish(std::make_shared<If>(results, std::move(branches)), inputs);
}

constexpr OperatorEntry kEntries[] = {{"If", 1, 1, lower_if, kExact, kAny}};

}  // namespace

OperatorEntries branch_operators() { return kEntries; }

}  // namespace ortolan::engine
