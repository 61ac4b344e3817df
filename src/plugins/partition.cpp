#include "plugins/partition.h"

#include "onnx/survey.h"
#include "plugins/annotate.h"
#include "plugins/channels_last.h"

using namespace ortolan::engine;

void OrtEpGraphSupportInfo::add(std::span<const OrtNode* const> nodes, bool is_fused, bool drops_constants) {
  check(!nodes.empty(), "a claim must have a node");
  std::set<size_t> ids;
  for (const OrtNode* node : nodes) {
    check(node && node->graph && node->graph->index == graph.index, "a claimed node is not one of the graph");
    ids.insert(node->id);
  }
  claims.push_back({{ids.begin(), ids.end()}, is_fused, drops_constants});
}

namespace ortolan::engine {

OrtEpAssignedSubgraph& Assignment::add(const std::string& provider) {
  list.push_back(&parts.emplace_back(OrtEpAssignedSubgraph{provider}));
  return parts.back();
}

void Assignment::add_rest(const ModelGraph& graph) {
  for (const ModelNode& node : graph.nodes) {
    if (node.domain != kTakenDomain && !node.attributes.contains(kTakenDomain)) add(kCpuProvider).add(node);
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute)) add_rest(**body);
    }
  }
}

void Partitioner::offer(const std::shared_ptr<Provider>& provider) {
  provider_ = provider;
  registry_ = nullptr;
  provider->call(24, &OrtEp::GetKernelRegistry, &registry_);
  offer(model_.graph, nullptr, nullptr);
  uploaded_.clear();
}

// The outer graph comes first, so that a provider can take a branch or a loop as a whole.
void Partitioner::offer(ModelGraph& graph, const std::shared_ptr<const GraphIndex>& outer, const OrtNode* parent) {
  if (graph.nodes.empty()) return;
  std::optional<OrtGraph> view(std::in_place, std::make_shared<GraphIndex>(source_, graph, outer), parent);
  std::optional support(ask(*view));
  if (make_channels_last(graph, *view->index, for_channels_last(*support))) {
    view.emplace(std::make_shared<GraphIndex>(source_, graph, outer), parent);
    support.emplace(ask(*view));
  }
  const size_t fused_before = fused_;
  take(*support, graph);
  const auto describe = since(23, provider_->ep(), &OrtEp::GetCompiledModelCompatibilityInfo);
  if (const char* info =
          describe && parent == nullptr && fused_ > fused_before ? describe(&provider_->ep(), &*view) : nullptr;
      info && *info)
    compatibility_["ep_compatibility_info." + provider_->name()] = info;

  std::unordered_map<const ModelGraph*, const OrtNode*> parents;
  for (OrtNode& node : view->nodes)
    for_each_own_subgraph(node.node, [&](const std::string&, ModelGraph& body) { parents[&body] = &node; });
  for (ModelNode& node : graph.nodes) {
    check(node.domain != kChannelsLastDomain, ErrorCode::Failed,
          "it asked for {} node {} in channels-last form, and then did not take it", node.op_type, quote(node.name));
    for_each_own_subgraph(node,
                          [&](const std::string&, ModelGraph& body) { offer(body, view->index, parents.at(&body)); });
  }
}

OrtEpGraphSupportInfo Partitioner::ask(const OrtGraph& view) const {
  OrtEpGraphSupportInfo support = {view, registry_, provider_->name()};
  provider_->call(23, &OrtEp::GetCapability, &view, &support);
  // A node belongs to the first claim, and to the first provider.
  std::vector<bool> is_taken(view.nodes.size());
  std::erase_if(support.claims, [&](const auto& claim) {
    const auto is_gone = [&](size_t id) {
      return is_taken[id] || !view.nodes[id].provider.empty() || view.nodes[id].node.attributes.contains(kTakenDomain);
    };
    if (std::ranges::any_of(claim.ids, is_gone)) return true;
    for (const size_t id : claim.ids) is_taken[id] = true;
    return false;
  });
  return support;
}

std::set<size_t> Partitioner::for_channels_last(const OrtEpGraphSupportInfo& support) const {
  OrtEpDataLayout layout = OrtEpDataLayout_NCHW;
  provider_->call(23, &OrtEp::GetPreferredDataLayout, &layout);
  std::set<size_t> ids;
  for (size_t i = 0; layout == OrtEpDataLayout_NHWC && i < support.claims.size(); ++i) {
    for (const size_t id : support.claims[i].ids) {
      const ModelNode& node = support.graph.nodes[id].node;
      int answer = -1;
      provider_->call(23, &OrtEp::ShouldConvertDataLayoutForOp, node.domain.c_str(), node.op_type.c_str(), layout,
                      &answer);
      if (answer != 0 && has_channels_last_form(node)) ids.insert(id);
    }
  }
  return ids;
}

void Partitioner::take(const OrtEpGraphSupportInfo& support, ModelGraph& graph) {
  const OrtGraph& view = support.graph;
  std::vector<bool> is_replaced(view.nodes.size());
  std::vector<ModelNode> stand_ins;
  std::deque<OrtGraph> parts;
  for (const auto& [ids, is_fused, drops_constants] : support.claims) {
    OrtEpAssignedSubgraph& report = assignment_.add(provider_->name());
    for (const size_t id : ids) {
      report.add(view.nodes[id].node);
      is_replaced[id] = true;
    }
    if (is_fused) {
      parts.emplace_back(view, ids, !drops_constants).name = format("{}_{}", provider_->name(), fused_++);
      continue;
    }
    const OrtNode& node = view.nodes[ids[0]];
    try {
      const OrtKernelRegistry::Entry* kernel = support.kernel_for(node);
      check(kernel != nullptr, ErrorCode::NotImplemented, "it was claimed, but no kernel fits it");
      const auto step = std::make_shared<const PluginStep>(provider_, node, *kernel, uploaded_);
      is_replaced[node.id] = !step->is_ours();
      if (step->is_ours()) graph.nodes[node.id].attributes[std::string(kTakenDomain)] = provider_->name();
      if (!step->is_ours()) stand_ins.push_back(stand_in(step, node, {node.node}));
    } catch (const Error& error) {
      throw error.within(format("{} node {}", node.node.op_type, quote(node.node.name)));
    }
  }
  std::vector<ModelNode> nodes = std::move(stand_ins);
  for (size_t id = 0; id < is_replaced.size(); ++id) {
    if (!is_replaced[id]) nodes.push_back(std::move(graph.nodes[id]));
  }
  // The cycle is looked for before anything is compiled.
  for (const OrtGraph& part : parts) nodes.push_back(part.as_one_node(provider_->name()).node);
  try {
    execution_order(nodes);
  } catch (const Error&) {
    fail(ErrorCode::Failed, "it has claimed nodes that cannot be fused, since a path leaves them and comes back");
  }
  std::ranges::move(compile(parts), nodes.end() - std::ssize(parts));
  graph.nodes = std::move(nodes);
  sort_nodes(graph);
}

std::vector<ModelNode> Partitioner::compile(const std::deque<OrtGraph>& parts) {
  if (parts.empty()) return {};
  check(provider_->ep().Compile != nullptr, ErrorCode::Failed, "it has claimed nodes to fuse, but has no Compile");
  std::deque<OrtNode> fused;
  std::vector<const OrtGraph*> graphs;
  std::vector<const OrtNode*> nodes;
  for (const OrtGraph& part : parts) {
    graphs.push_back(&part);
    nodes.push_back(&fused.emplace_back(part.as_one_node(provider_->name())));
  }
  using List = std::vector<OrtNodeComputeInfo*>;
  const std::shared_ptr<List> compiled(new List(), [provider = provider_](List* list) {
    if (!list->empty() && provider->ep().ReleaseNodeComputeInfos)
      provider->ep().ReleaseNodeComputeInfos(&provider->ep(), list->data(), list->size());
    delete list;
  });
  List made(parts.size());
  std::vector<OrtNode*> contexts(parts.size());
  provider_->call(23, &OrtEp::Compile, graphs.data(), nodes.data(), parts.size(), made.data(), contexts.data());
  *compiled = std::move(made);
  const std::vector<std::unique_ptr<OrtNode>> owned(contexts.begin(), contexts.end());
  std::vector<ModelNode> stand_ins;
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<ModelNode> for_context;
    if (owned[i]) for_context.push_back(owned[i]->node);
    context_nodes_ += for_context.size();
    for (size_t j = 0; !owned[i] && j < parts[i].nodes.size(); ++j) for_context.push_back(parts[i].nodes[j].node);
    const auto step = std::make_shared<const PluginStep>(
        provider_, fused[i], std::shared_ptr<OrtNodeComputeInfo>(compiled, (*compiled)[i]), uploaded_);
    stand_ins.push_back(stand_in(step, fused[i], std::move(for_context)));
  }
  return stand_ins;
}

ModelNode Partitioner::stand_in(const std::shared_ptr<const PluginStep>& step, const OrtNode& node,
                                std::vector<ModelNode> for_context) {
  ModelNode own = {node.node.name,   std::string(kTakenDomain), format("{}#{}", node.node.op_type, for_context_.size()),
                   node.node.inputs, node.node.outputs,         {{"provider", provider_->name()}}};
  for (size_t i = 0; i < own.inputs.size(); ++i) {
    if (step->is_bound[i]) own.inputs[i].clear();
  }
  lowerings_[{own.domain, own.op_type}] = [step](Lowering& lowering) { lower_step(step, lowering); };
  for_context_[own.op_type] = std::move(for_context);
  return own;
}

void Partitioner::restore(ModelGraph& graph, Opsets& opsets) const {
  std::vector<ModelNode> nodes;
  for (const ModelNode& node : graph.nodes) {
    const std::span<const ModelNode> own =
        node.domain == kTakenDomain ? std::span(for_context_.at(node.op_type)) : std::span(&node, 1);
    nodes.insert(nodes.end(), own.begin(), own.end());
  }
  std::set<std::string> used;
  for (ModelNode& node : nodes) {
    node.attributes.erase(std::string(kTakenDomain));
    opsets.try_emplace(node.domain, node.domain == kChannelsLastDomain ? opsets[""] : 1);
    for (auto& [name, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute);
      if (body == nullptr) continue;
      const auto copy = std::make_shared<ModelGraph>(**body);
      restore(*copy, opsets);
      *body = copy;
    }
    for (const auto& names : {node.inputs, node.outputs, implicit_inputs(node)})
      used.insert(names.begin(), names.end());
  }
  std::set<std::string> ports;
  for (const auto* side : {&graph.inputs, &graph.outputs})
    std::ranges::transform(*side, std::inserter(ports, ports.end()), &ValueInfo::name);
  std::erase_if(graph.initializers,
                [&](const Initializer& each) { return !used.contains(each.name) && !ports.contains(each.name); });
  std::erase_if(graph.inner_values,
                [&](const ValueInfo& each) { return !used.contains(each.name) || ports.contains(each.name); });
  graph.nodes = std::move(nodes);
}

Model Partitioner::context_model() const {
  Model model = model_;
  restore(model.graph, model.opsets);
  for (const auto& [key, info] : compatibility_) model.metadata.custom[key] = info;
  return model;
}

}  // namespace ortolan::engine
