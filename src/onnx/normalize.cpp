#include "onnx/normalize.h"

#include <queue>
#include <unordered_set>

#include "graph/lowering.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

void count_unsupported(const ModelGraph& graph, std::map<std::string, int>& counts) {
  for (const ModelNode& node : graph.nodes) {
    if (find_operator(node.domain, node.op_type) == nullptr)
      ++counts[node.domain.empty() ? node.op_type : node.domain + "." + node.op_type];
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute))
        count_unsupported(**body, counts);
    }
  }
}

void check_supported(const ModelGraph& graph) {
  std::map<std::string, int> counts;
  count_unsupported(graph, counts);
  std::vector<std::string> listed;
  listed.reserve(counts.size());
  for (const auto& [name, count] : counts)
    listed.push_back(format("{} ({} node{})", quote(name), count, count == 1 ? "" : "s"));
  check(listed.empty(), ErrorCode::NotImplemented, "unsupported operator{}: {}", listed.size() == 1 ? "" : "s",
        join(listed));
}

// The file's order wherever that is valid. The specification asks for a sorted graph, but tools write unsorted ones.
std::vector<size_t> execution_order(const std::vector<ModelNode>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) producers.emplace(output, i);
  }
  producers.erase("");
  std::vector<std::vector<size_t>> users(nodes.size());
  std::vector<size_t> missing(nodes.size(), 0);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& input : nodes[i].inputs) {
      const auto producer = producers.find(input);
      if (producer == producers.end()) continue;
      users[producer->second].push_back(i);
      ++missing[i];
    }
    if (missing[i] == 0) ready.push(i);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t user : users[order.back()]) {
      if (--missing[user] == 0) ready.push(user);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    check(missing[i] == 0, ErrorCode::InvalidGraph, "the graph has a cycle, on which {} node {} depends",
          nodes[i].op_type, quote(nodes[i].name));
  }
  return order;
}

class Normalizer {
 public:
  explicit Normalizer(const Model& model) : model_(model) {}

  Graph run() && {
    for (const ValueInfo& input : fed_inputs(model_.graph)) add_input(input);
    for (const Initializer& initializer : model_.graph.initializers) initializers_[initializer.name] = &initializer;
    for (const size_t position : execution_order(model_.graph.nodes)) add_node(position);
    for (const ValueInfo& output : model_.graph.outputs) {
      Value* value = lookup(output.name);
      check(output.type == ElementType::Undefined || output.type == value->fact.type, ErrorCode::InvalidGraph,
            "the output {} is declared as {}, but is computed as {}", quote(output.name), output.type,
            value->fact.type);
      graph_.add_output(value);
    }
    graph_.erase_unused();
    return std::move(graph_);
  }

 private:
  void define(const std::string& name, Value* value) {
    check(!initializers_.contains(name) && values_.emplace(name, value).second, ErrorCode::InvalidGraph,
          "the value {} is defined twice", quote(name));
  }

  Value* lookup(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto initializer = initializers_.find(name);
    check(initializer != initializers_.end(), ErrorCode::InvalidGraph, "the value {} is used, but nothing defines it",
          quote(name));
    if (const auto* unreadable = std::get_if<Unreadable>(&initializer->second->value)) {
      fail(ErrorCode::NotImplemented, "initializer {}: {}", quote(name), unreadable->reason);
    }
    return values_[name] = graph_.constant(std::get<Tensor>(initializer->second->value));
  }

  void add_input(const ValueInfo& input) {
    check(input.kind == ValueInfo::kTensor, ErrorCode::NotImplemented,
          "the input {} is not a tensor, and only tensors are supported", quote(input.name));
    check(kTensorTypes.contains(input.type), ErrorCode::NotImplemented,
          "the input {} has the type {}, which is not supported", quote(input.name), input.type);
    Fact fact = {.type = input.type};
    if (input.shape) {
      Dims& shape = fact.shape.emplace();
      for (const DeclaredDim& dim : *input.shape) {
        shape.push_back(dim.size >= 0 ? dim.size : Dim::input_symbol(static_cast<int>(graph_.symbols.size())));
        if (dim.size < 0) graph_.symbols.push_back({graph_.inputs().size(), shape.size() - 1});
      }
    }
    define(input.name, graph_.add_input(std::move(fact)));
  }

  std::vector<Value*> inputs_of(const ModelNode& node, const OperatorEntry& entry) {
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : lookup(name));
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    check(inputs.size() <= entry.most_inputs, ErrorCode::InvalidGraph, "it has {} inputs, but takes at most {}",
          inputs.size(), entry.most_inputs);
    const size_t required =
        std::max(entry.required_inputs, entry.most_inputs == OperatorEntry::kAny ? inputs.size() : 0);
    for (size_t i = 0; i < required; ++i)
      check(i < inputs.size() && inputs[i] != nullptr, ErrorCode::InvalidGraph, "input {} is missing", i);
    return inputs;
  }

  void add_node(size_t position) {
    const ModelNode& node = model_.graph.nodes[position];
    const OperatorEntry& entry = *find_operator(node.domain, node.op_type);
    const auto origin = std::make_shared<const Origin>(Origin{node.op_type, node.name, position});
    std::optional<Lowering> lowering;
    try {
      const auto opset = model_.opsets.find(node.domain);
      check(opset != model_.opsets.end(), ErrorCode::InvalidGraph, "the model imports no opset for the domain {}",
            quote(node.domain));
      check(!node.outputs.empty() && node.outputs.size() <= entry.most_outputs, ErrorCode::InvalidGraph,
            "it cannot have {} outputs", node.outputs.size());
      entry.lower(lowering.emplace(graph_, node, opset->second, origin, inputs_of(node, entry)));
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        check(i < lowering->results.size(), ErrorCode::NotImplemented, "output {} is not supported", i);
        define(node.outputs[i], lowering->results[i]);
      }
    } catch (const Error& error) {
      if (lowering && lowering->is_adding) throw;
      throw error.within(to_text(*origin));
    }
  }

  const Model& model_;
  Graph graph_;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<std::string_view, const Initializer*> initializers_;
};

}  // namespace

std::vector<ValueInfo> fed_inputs(const ModelGraph& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const Initializer& initializer : graph.initializers) initialized.insert(initializer.name);
  std::vector<ValueInfo> inputs;
  std::ranges::copy_if(graph.inputs, std::back_inserter(inputs),
                       [&](const ValueInfo& input) { return !initialized.contains(input.name); });
  return inputs;
}

Graph normalize(const Model& model) {
  check_supported(model.graph);
  return Normalizer(model).run();
}

}  // namespace ortolan::engine
