#include "runtime/program.h"

namespace ortolan::engine {

Program::Program(const Graph& graph)
    : input_count(graph.inputs().size()), symbols(graph.symbols), assumptions(graph.assumptions) {
  std::unordered_map<const Value*, int> slots = {{nullptr, kOmitted}};
  const auto slot_of = [&](const Value* value) {
    const auto [entry, is_new] = slots.try_emplace(value, static_cast<int>(slot_types.size()));
    if (is_new) slot_types.push_back(value->fact.type);
    if (is_new && value->constant) constants.push_back({entry->second, *value->constant});
    return entry->second;
  };
  std::ranges::for_each(graph.inputs(), slot_of);
  for (const Node& node : graph.all_nodes()) {
    Step& step = steps.emplace_back(Step{node.op, {}, {}, node.origins});
    std::ranges::transform(node.inputs, std::back_inserter(step.inputs), slot_of);
    std::ranges::transform(node.outputs, std::back_inserter(step.outputs), slot_of);
  }
  std::ranges::transform(graph.outputs(), std::back_inserter(outputs), slot_of);
}

bool Program::accepts(std::span<const Tensor* const> inputs) const {
  return assumptions.hold_for([&](int number) {
    const Graph::Symbol& symbol = symbols[number];
    return inputs[symbol.input] ? Dim(inputs[symbol.input]->shape[symbol.axis]) : Dim::unknown();
  });
}

}  // namespace ortolan::engine
