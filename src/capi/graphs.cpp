#include "capi/handles.h"
#include "plugins/graph_view.h"

// The read-only graph API.
namespace ortolan::engine {
namespace {

const OrtGraph& viewed(const OrtGraph& graph) {
  check(graph.index != nullptr, "the graph is one of the model editor's, which cannot be read");
  return graph;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the caller's handle
}

template <class T>
void fill(T* list, size_t room, const auto& items, const auto& item_of) {
  check(room >= items.size(), "there are {} items, but room for {}", items.size(), room);
  std::ranges::transform(items, array_argument(list, items.size(), "the list").begin(), item_of);
}

constexpr auto kAddress = [](const auto& item) { return &item; };

template <class Owner, auto kList>
void count_of(const Owner& owner, size_t& out) {
  out = (owner.*kList).size();
}

template <class Owner, auto kList>
void values_of(const Owner& owner, const OrtValueInfo** list, size_t room) {
  fill(list, room, owner.*kList, std::identity());
}

void producer_of(const OrtValueInfo& value, const OrtNode*& node, size_t* index) {
  node = value.producer;
  if (index) *index = value.output_index;
}

void consumers_of(const OrtValueInfo& value, const OrtNode** nodes, int64_t* indices, size_t room) {
  fill(nodes, room, value.consumers, [](const auto& use) { return use.first; });
  fill(indices, room, value.consumers, [](const auto& use) { return use.second; });
}

void opsets_of(const OrtGraph& graph, const char** domains, int64_t* versions, size_t room) {
  const Opsets& opsets = viewed(graph).index->source.model.opsets;
  fill(domains, room, opsets, [](const auto& opset) { return opset.first.c_str(); });
  fill(versions, room, opsets, [](const auto& opset) { return opset.second; });
}

void view_of(const OrtGraph& graph, const OrtNode** nodes, size_t count, OrtGraph*& out) {
  std::set<size_t> ids;
  for (const OrtNode* node : array_argument(nodes, count, "the list of nodes")) {
    check(node && node->graph && node->graph->index == viewed(graph).index, "node {} is not one of the graph",
          ids.size());
    ids.insert(node->id);
  }
  check(!ids.empty(), "a view must have a node");
  out = new OrtGraph(graph, std::vector(ids.begin(), ids.end()), false);
}

void attribute_named(const OrtNode& node, Text name, const OrtOpAttr*& out) {
  const auto found = std::ranges::find(node.attributes, name.text, &OrtOpAttr::name);
  out = found == node.attributes.end() ? nullptr : &*found;
}

void subgraphs_of(const OrtNode& node, const OrtGraph** graphs, size_t room, const char** names) {
  fill(graphs, room, node.subgraphs, [](const auto& each) { return each.second.get(); });
  if (names) fill(names, room, node.subgraphs, [](const auto& each) { return each.first.c_str(); });
}

void bind_values_of_graphs(OrtApi& api) {
  using Info = const OrtValueInfo&;
  ORTOLAN_BIND(ValueInfo_GetValueProducer, producer_of);
  ORTOLAN_BIND(ValueInfo_GetValueNumConsumers, count_of<OrtValueInfo, &OrtValueInfo::consumers>);
  ORTOLAN_BIND(ValueInfo_GetValueConsumers, consumers_of);
  ORTOLAN_BIND(ValueInfo_GetInitializerValue,
               [](Info value, const OrtValue*& out) { out = value.weight ? &value.weight->value() : nullptr; });
  ORTOLAN_BIND(ValueInfo_GetExternalInitializerInfo, [](Info value, OrtExternalInitializerInfo*& out) {
    out = value.weight && value.weight->place ? new OrtExternalInitializerInfo{*value.weight->place} : nullptr;
  });
  ORTOLAN_BIND(ValueInfo_IsRequiredGraphInput, [](Info value, bool& out) { out = value.is_input && !value.weight; });
  ORTOLAN_BIND(ValueInfo_IsOptionalGraphInput,
               [](Info value, bool& out) { out = value.is_input && value.weight && !value.weight->is_constant; });
  ORTOLAN_BIND(ValueInfo_IsGraphOutput, [](Info value, bool& out) { out = value.is_output; });
  ORTOLAN_BIND(ValueInfo_IsConstantInitializer,
               [](Info value, bool& out) { out = value.weight && value.weight->is_constant; });
  ORTOLAN_BIND(ValueInfo_IsFromOuterScope, [](Info value, bool& out) { out = value.is_outer; });

  using External = OrtExternalInitializerInfo;
  ORTOLAN_BIND(CreateExternalInitializerInfo, [](Text path, int64_t offset, size_t bytes, External*& out) {
    check(offset >= 0, "the offset is {}, but must not be negative", offset);
    out = new External{{path, static_cast<size_t>(offset), bytes}};
  });
  api.ReleaseExternalInitializerInfo = release;
  api.ExternalInitializerInfo_GetFilePath = [](const External* info) { return info->file.c_str(); };
  api.ExternalInitializerInfo_GetFileOffset = [](const External* info) { return static_cast<int64_t>(info->offset); };
  api.ExternalInitializerInfo_GetByteSize = [](const External* info) { return info->bytes; };
}

void bind_nodes(OrtApi& api) {
  using Info = const OrtNode&;
  ORTOLAN_BIND(Node_GetId, [](Info node, size_t& out) { out = node.id; });
  ORTOLAN_BIND(Node_GetName, [](Info node, const char*& out) { out = node.node.name.c_str(); });
  ORTOLAN_BIND(Node_GetOperatorType, [](Info node, const char*& out) { out = node.node.op_type.c_str(); });
  ORTOLAN_BIND(Node_GetDomain, [](Info node, const char*& out) { out = node.node.domain.c_str(); });
  ORTOLAN_BIND(Node_GetSinceVersion, [](Info node, int& out) { out = node.since_version; });
  ORTOLAN_BIND(Node_GetGraph, [](Info node, const OrtGraph*& out) { out = node.graph; });
  ORTOLAN_BIND(Node_GetEpName, [](Info node, const char*& out) { out = node.provider.c_str(); });
  ORTOLAN_BIND(Node_GetNumInputs, count_of<OrtNode, &OrtNode::inputs>);
  ORTOLAN_BIND(Node_GetInputs, values_of<OrtNode, &OrtNode::inputs>);
  ORTOLAN_BIND(Node_GetNumOutputs, count_of<OrtNode, &OrtNode::outputs>);
  ORTOLAN_BIND(Node_GetOutputs, values_of<OrtNode, &OrtNode::outputs>);
  ORTOLAN_BIND(Node_GetNumImplicitInputs, count_of<OrtNode, &OrtNode::implicit_inputs>);
  ORTOLAN_BIND(Node_GetImplicitInputs, values_of<OrtNode, &OrtNode::implicit_inputs>);
  ORTOLAN_BIND(Node_GetNumAttributes, count_of<OrtNode, &OrtNode::attributes>);
  ORTOLAN_BIND(Node_GetAttributes,
               [](Info node, const OrtOpAttr** list, size_t room) { fill(list, room, node.attributes, kAddress); });
  ORTOLAN_BIND(Node_GetAttributeByName, attribute_named);
  ORTOLAN_BIND(Node_GetNumSubgraphs, count_of<OrtNode, &OrtNode::subgraphs>);
  ORTOLAN_BIND(Node_GetSubgraphs, subgraphs_of);
}

}  // namespace

void bind_graphs(OrtApi& api) {
  using Info = const OrtGraph&;
  bind_values_of_graphs(api);
  bind_nodes(api);
  ORTOLAN_BIND(Graph_GetName, [](Info graph, const char*& out) { out = graph.name.c_str(); });
  ORTOLAN_BIND(Graph_GetModelPath,
               [](Info graph, const char*& out) { out = viewed(graph).index->source.path.c_str(); });
  ORTOLAN_BIND(Graph_GetOnnxIRVersion,
               [](Info graph, int64_t& out) { out = viewed(graph).index->source.model.ir_version; });
  ORTOLAN_BIND(Graph_GetModelMetadata, [](Info graph, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{viewed(graph).index->source.model.metadata};
  });
  ORTOLAN_BIND(Graph_GetNumOperatorSets,
               [](Info graph, size_t& out) { out = viewed(graph).index->source.model.opsets.size(); });
  ORTOLAN_BIND(Graph_GetOperatorSets, opsets_of);
  ORTOLAN_BIND(Graph_GetNumInputs, count_of<OrtGraph, &OrtGraph::inputs>);
  ORTOLAN_BIND(Graph_GetInputs, values_of<OrtGraph, &OrtGraph::inputs>);
  ORTOLAN_BIND(Graph_GetNumOutputs, count_of<OrtGraph, &OrtGraph::outputs>);
  ORTOLAN_BIND(Graph_GetOutputs, values_of<OrtGraph, &OrtGraph::outputs>);
  ORTOLAN_BIND(Graph_GetNumInitializers, count_of<OrtGraph, &OrtGraph::initializers>);
  ORTOLAN_BIND(Graph_GetInitializers, values_of<OrtGraph, &OrtGraph::initializers>);
  ORTOLAN_BIND(Graph_GetNumNodes, [](Info graph, size_t& out) { out = viewed(graph).nodes.size(); });
  ORTOLAN_BIND(Graph_GetNodes,
               [](Info graph, const OrtNode** list, size_t room) { fill(list, room, viewed(graph).nodes, kAddress); });
  ORTOLAN_BIND(Graph_GetParentNode, [](Info graph, const OrtNode*& out) { out = graph.parent; });
  ORTOLAN_BIND(Graph_GetGraphView, view_of);
}

}  // namespace ortolan::engine
