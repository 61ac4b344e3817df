#include "providers/invoked_operator.h"

#include "onnx/normalize.h"
#include "ops/registry.h"

using namespace ortolan::engine;

OrtOp::OrtOp(std::shared_ptr<const KernelHost> host, ModelNode node, int64_t opset)
    : host_(std::move(host)), node_(std::move(node)), opset_(opset) {
  check(find_operator(node_.domain, node_.op_type) != nullptr, ErrorCode::NotImplemented,
        "there is no operator {} in the domain {}", quote(node_.op_type), quote(node_.domain));
}

const CompiledGraph& OrtOp::graph_for(std::span<const OrtValue* const> inputs, Team& team) const {
  std::string key = to_text(reinterpret_cast<uintptr_t>(&team));
  for (const OrtValue* input : inputs) {
    key += input ? static_cast<char>('A' + static_cast<int>(tensor_of(*input).type)) : '-';
    key += input ? static_cast<char>('0' + input->tensor.rank()) : '-';
  }
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Compiled>& compiled = compiled_[key];
  if (compiled && compiled->graph) return *compiled->graph;

  Model model;
  model.opsets[node_.domain] = opset_;
  ModelNode& node = model.graph.nodes.emplace_back(node_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) {
      node.inputs[i].clear();
      continue;
    }
    const Tensor& given = inputs[i]->tensor;
    model.graph.inputs.push_back(
        {node.inputs[i], ValueInfo::kTensor, given.type, std::vector<DeclaredDim>(given.rank())});
  }
  for (const std::string& output : node.outputs) model.graph.outputs.push_back({output});

  compiled.reset(new Compiled{{team, nullptr, true, host_->logger}});
  const auto no_subgraphs = [](const Graph& /*body*/) { return BodyPtr(); };
  Graph graph = normalize(model, model.graph.inputs, {{}, no_subgraphs, [] {}});
  SettledWeights settled;
  CompiledGraph::settle(graph, compiled->context, settled);
  return compiled->graph.emplace(std::move(graph), compiled->context, model.graph.inputs, model.graph.outputs);
}

void OrtOp::invoke(const OrtKernelContext& caller, std::span<const OrtValue* const> inputs,
                   std::span<OrtValue* const> outputs) const {
  check(inputs.size() == node_.inputs.size() && outputs.size() == node_.outputs.size(),
        "the operator was created for {} inputs and {} outputs, but got {} and {}", node_.inputs.size(),
        node_.outputs.size(), inputs.size(), outputs.size());
  std::list<Tensor> converted;
  SmallVector<const Tensor*, 16> given;
  for (const OrtValue* input : inputs) {
    if (input) given.push_back(&engine_form(*input, converted));
  }
  // A null output is not wanted.
  SmallVector<size_t, 16> wanted;
  SmallVector<OrtValue*, 16> filled;
  SmallVector<const char*, 16> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    wanted.push_back(i);
    filled.push_back(outputs[i]);
    names.push_back(node_.outputs[i].c_str());
  }
  Results results(filled);
  const Execution& node = caller.node;
  graph_for(inputs, node.team).run({given, wanted, results.ports(), node.logger});
  results.deliver(names);
}
