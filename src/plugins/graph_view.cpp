#include "plugins/graph_view.h"

#include "onnx/survey.h"

using namespace ortolan::engine;

const OrtValue& Weight::value() { return copy ? *copy : copy.emplace(OrtValue{copy_out(source)}); }

GraphIndex::GraphIndex(const ModelSource& source, const ModelGraph& graph, std::shared_ptr<const GraphIndex> outer)
    : source(source), graph(graph), outer(std::move(outer)) {
  for (const auto* infos : {&this->graph.outputs, &this->graph.inputs, &this->graph.inner_values}) {
    for (const ValueInfo& info : *infos) declarations[info.name] = &info;
  }
  for (const ValueInfo& input : graph.inputs) defined.insert(input.name);
  for (const auto& [name, value] : graph.initializers) {
    const auto place = source.external_places.find(name);
    const bool is_constant = defined.insert(name).second || source.model.ir_version < 4;
    weights[name] = std::make_shared<Weight>(
        Weight{value, is_constant, place == source.external_places.end() ? nullptr : &place->second});
  }
  for (const ModelNode& node : graph.nodes) {
    defined.insert(node.outputs.begin(), node.outputs.end());
    for (const std::string& name : node.inputs) ++uses[name];
    for (const std::string& name : implicit_inputs(node)) ++uses[name];
  }
  for (const ValueInfo& output : graph.outputs) ++uses[output.name];
}

const ValueInfo* GraphIndex::declaration(const std::string& name) const {
  if (outer && !defined.contains(name)) return outer->declaration(name);
  const auto found = declarations.find(name);
  return found == declarations.end() ? nullptr : found->second;
}

std::shared_ptr<Weight> GraphIndex::weight(const std::string& name) const {
  if (outer && !defined.contains(name)) return outer->weight(name);
  const auto found = weights.find(name);
  return found == weights.end() ? nullptr : found->second;
}

OrtGraph::OrtGraph(std::shared_ptr<const GraphIndex> index, const OrtNode* parent)
    : index(std::move(index)), name(this->index->graph.name), parent(parent) {
  const ModelGraph& whole = this->index->graph;
  for (const ValueInfo& input : whole.inputs) {
    if (const auto& weight = value(input.name).weight; !weight || !weight->is_constant) add_input(input.name);
  }
  for (size_t id = 0; id < whole.nodes.size(); ++id) add_node(id);
  for (const ValueInfo& output : whole.outputs) add_output(output.name);
}

OrtGraph::OrtGraph(const OrtGraph& whole, std::span<const size_t> ids, bool are_constants_inputs)
    : index(whole.index), name(whole.name), parent(whole.parent) {
  for (const size_t id : ids) add_node(id);
  for (OrtValueInfo* each : values_in_order_) {
    if (each->producer == nullptr && (are_constants_inputs || !each->weight || !each->weight->is_constant))
      add_input(each->name);
    const auto uses = index->uses.find(each->name);
    if (each->producer && uses != index->uses.end() && uses->second > each->consumers.size()) add_output(each->name);
  }
}

OrtValueInfo& OrtGraph::value(const std::string& key) {
  const auto [entry, is_new] = values_.try_emplace(key, OrtValueInfo{key, {ONNX_TYPE_UNKNOWN}});
  OrtValueInfo& found = entry->second;
  if (!is_new) return found;
  values_in_order_.push_back(&found);
  found.is_outer = !index->defined.contains(key);
  found.weight = index->weight(key);
  if (found.weight && !found.is_outer) initializers.push_back(&found);
  if (found.weight && found.weight->is_constant) {
    found.type = type_of(found.weight->source);
  } else if (const ValueInfo* declared = index->declaration(key)) {
    found.type = info_of(*declared);
  }
  return found;
}

void OrtGraph::add_input(const std::string& key) {
  value(key).is_input = true;
  inputs.push_back(&value(key));
}

void OrtGraph::add_output(const std::string& key) {
  value(key).is_output = true;
  outputs.push_back(&value(key));
}

void OrtGraph::add_node(size_t id) {
  OrtNode& added = nodes.emplace_back(OrtNode{index->graph.nodes[id], this, id});
  const ModelNode& node = added.node;
  const Opsets& opsets = index->source.model.opsets;
  const auto opset = opsets.find(node.domain == kChannelsLastDomain ? "" : node.domain);
  added.schema = find_schema(node.domain, node.op_type, opset == opsets.end() ? 1 : opset->second);
  if (added.schema) added.since_version = added.schema->since_version;
  if (node.domain == kTakenDomain) added.provider = std::get<std::string>(node.attributes.at("provider"));

  const auto read = [&](const std::string& key, int64_t place) {
    value(key).consumers.emplace_back(&added, place);
    return &value(key);
  };
  for (const std::string& key : node.inputs)
    added.inputs.push_back(key.empty() ? nullptr : read(key, std::ssize(added.inputs)));
  for (const std::string& key : implicit_inputs(node)) added.implicit_inputs.push_back(read(key, -1));
  for (const std::string& key : node.outputs) {
    if (!key.empty()) std::tie(value(key).producer, value(key).output_index) = std::pair(&added, added.outputs.size());
    added.outputs.push_back(key.empty() ? nullptr : &value(key));
  }
  Attributes attributes = node.attributes;
  if (added.schema) attributes.insert(added.schema->defaults.begin(), added.schema->defaults.end());
  for (const auto& [key, attribute] : attributes) {
    added.attributes.push_back({key, attribute});
    if (const auto* body = std::get_if<std::shared_ptr<const ModelGraph>>(&attribute))
      added.subgraphs.emplace_back(
          key, std::make_shared<OrtGraph>(std::make_shared<GraphIndex>(index->source, **body, index), &added));
  }
}

OrtNode OrtGraph::as_one_node(const std::string& provider) const {
  OrtNode fused = {.node = {name, provider, name, {}, {}, {}},
                   .graph = this,
                   .id = nodes.back().id,
                   .provider = provider,
                   .inputs = inputs,
                   .outputs = outputs};
  for (const OrtValueInfo* input : inputs) fused.node.inputs.push_back(input->name);
  for (const OrtValueInfo* output : outputs) fused.node.outputs.push_back(output->name);
  return fused;
}
