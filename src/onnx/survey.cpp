#include "onnx/survey.h"

#include <queue>
#include <set>
#include <unordered_set>

#include "base/limits.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

constexpr int64_t kNewestIrVersion = 14;

void for_each_subgraph(const Attributes& attributes, FunctionRef<void(const ModelGraph&)> visit) {
  for (const auto& [name, attribute] : attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute)) visit(**body);
  }
}

void for_each_use(const ModelNode& node, FunctionRef<void(const std::string&)> use);

void for_each_implicit_use(const ModelNode& node, FunctionRef<void(const std::string&)> use) {
  for_each_subgraph(node.attributes, [&](const ModelGraph& body) {
    std::unordered_set<std::string_view> own;
    for (const ValueInfo& input : body.inputs) own.insert(input.name);
    for (const Initializer& initializer : body.initializers) own.insert(initializer.name);
    for (const ModelNode& inner : body.nodes) own.insert(inner.outputs.begin(), inner.outputs.end());
    const auto use_if_outer = [&](const std::string& name) {
      if (!own.contains(name)) use(name);
    };
    for (const ModelNode& inner : body.nodes) for_each_use(inner, use_if_outer);
    for (const ValueInfo& output : body.outputs) use_if_outer(output.name);
  });
}

void for_each_use(const ModelNode& node, FunctionRef<void(const std::string&)> use) {
  std::ranges::for_each(node.inputs, use);
  for_each_implicit_use(node, use);
}

class Census {
 public:
  Census(const Model& model, const CustomOperators& custom) : model_(model), custom_(custom) {}

  // With each call expanded.
  int64_t count_nodes(const ModelGraph& graph, int depth) {
    check(depth <= limits::kNesting, ErrorCode::InvalidGraph, "graphs and calls are nested past the limit of {}",
          limits::kNesting);
    int64_t total = 0;
    for (const ModelNode& node : graph.nodes) {
      const bool is_custom = custom_lowering(node, custom_) != nullptr;
      const ModelFunction* function = is_custom ? nullptr : function_called_by(node, model_);
      if (!is_custom && function == nullptr && find_operator(node.domain, node.op_type) == nullptr)
        ++unsupported[node.domain.empty() ? node.op_type : node.domain + "." + node.op_type];
      total += 1 + (function ? count_nodes(*function, depth) : 0);
      for_each_subgraph(node.attributes, [&](const ModelGraph& body) { total += count_nodes(body, depth + 1); });
      check(total <= limits::kNodes, ErrorCode::InvalidGraph, "the model expands past the limit of {} nodes",
            limits::kNodes);
    }
    return total;
  }

  std::map<std::string, int> unsupported;

 private:
  int64_t count_nodes(const ModelFunction& function, int depth) {
    const auto [size, is_new] = sizes_.try_emplace(&function, -1);
    if (is_new) size->second = count_nodes(function.body, depth + 1);
    check(size->second >= 0, ErrorCode::InvalidGraph, "the function {} calls itself", quote(function.body.name));
    return size->second;
  }

  const Model& model_;
  const CustomOperators& custom_;
  std::map<const ModelFunction*, int64_t> sizes_;
};

}  // namespace

const ModelFunction* function_called_by(const ModelNode& node, const Model& model) {
  if (model.functions.empty() || (node.domain.empty() && find_operator(node.domain, node.op_type))) return nullptr;
  const auto found = model.functions.find({node.domain, node.op_type, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

const CustomOperators::mapped_type* custom_lowering(const ModelNode& node, const CustomOperators& custom) {
  if (custom.empty()) return nullptr;
  const auto found = custom.find({node.domain, node.op_type});
  return found == custom.end() ? nullptr : &found->second;
}

void check_supported(const Model& model, const CustomOperators& custom) {
  Census census(model, custom);
  census.count_nodes(model.graph, 0);
  std::vector<std::string> listed;
  listed.reserve(census.unsupported.size());
  for (const auto& [name, count] : census.unsupported)
    listed.push_back(format("{} ({} node{})", quote(name), count, count == 1 ? "" : "s"));
  check(listed.empty(), ErrorCode::NotImplemented, "unsupported operator{}: {}", listed.size() == 1 ? "" : "s",
        join(listed));
}

std::vector<std::string> unknown_versions(const Model& model) {
  std::vector<std::string> found;
  if (model.ir_version > kNewestIrVersion) found.push_back(format("IR version {}", model.ir_version));
  for (const Domain& domain : kDomains) {
    const auto opset = model.opsets.find(domain.name);
    if (opset != model.opsets.end() && opset->second > domain.newest_opset)
      found.push_back(format("opset {} of {}", opset->second, domain.name.empty() ? "ai.onnx" : domain.name));
  }
  return found;
}

std::vector<std::string> implicit_inputs(const ModelNode& node) {
  std::set<std::string> names;
  for_each_implicit_use(node, [&](const std::string& name) { names.insert(name); });
  names.erase("");
  return {names.begin(), names.end()};
}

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
    for_each_use(nodes[i], [&](const std::string& name) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) return;
      users[producer->second].push_back(i);
      ++missing[i];
    });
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

}  // namespace ortolan::engine
