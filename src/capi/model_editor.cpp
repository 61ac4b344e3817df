#include "capi/handles.h"

struct OrtModel {
  ortolan::engine::Opsets opsets;
  std::unique_ptr<OrtGraph> graph = {};
};

// A call that fails takes over nothing.
namespace ortolan::engine {
namespace {

constexpr int64_t kIrVersion = 11;

std::vector<std::string> names_from(const char* const* names, size_t count, std::string_view what) {
  std::vector<std::string> texts(count);
  for (size_t i = 0; i < count; ++i) texts[i] = text_at(array_argument(names, count, "the list of names"), i, what);
  return texts;
}

// Makes room for a part, so that handing it over cannot fail.
template <class T>
std::unique_ptr<T>& place_for_part(OrtGraph& graph) {
  const auto place = std::make_shared<std::unique_ptr<T>>();
  graph.parts.push_back(place);
  return *place;
}

void create_node(Text op_type, Text domain, Text name, const char* const* inputs, size_t input_count,
                 const char* const* outputs, size_t output_count, OrtOpAttr** attributes, size_t attribute_count,
                 OrtNode*& out) {
  out = new OrtNode{{name, canonical_domain(domain), op_type, names_from(inputs, input_count, "input"),
                     names_from(outputs, output_count, "output"), attributes_from(attributes, attribute_count)}};
  for (OrtOpAttr*& attribute : std::span(attributes, attribute_count)) delete std::exchange(attribute, nullptr);
}

template <std::vector<ValueInfo> ModelGraph::* kSide>
void set_values(OrtGraph& graph, OrtValueInfo** values, size_t count) {
  std::vector<ValueInfo> declared;
  std::map<OrtValueInfo*, std::unique_ptr<OrtValueInfo>*> places;
  for (OrtValueInfo* value : array_argument(values, count, "the list of values")) {
    check(value != nullptr && !places.contains(value), "value {} is {}", declared.size(),
          value ? "given twice" : "null");
    declared.emplace_back(declaration_of(value->type)).name = value->name;
    places[value] = &place_for_part<OrtValueInfo>(graph);
  }
  graph.graph.*kSide = std::move(declared);
  for (const auto& [value, place] : places) place->reset(value);
  std::fill_n(values, count, nullptr);
}

void add_initializer(OrtGraph& graph, Text name, OrtValue& value, bool /*is_external*/) {
  check(!graph.initializer_names.contains(name), "the graph already has an initializer {}", quote(name.text));
  tensor_of(value);
  std::list<Tensor> converted;
  const Tensor& tensor = engine_form(value, converted);
  std::unique_ptr<OrtValue>& place = place_for_part<OrtValue>(graph);
  std::set<std::string> added = {name};
  graph.graph.initializers.push_back({name, tensor});
  graph.initializer_names.merge(added);
  place.reset(&value);
}

void add_node(OrtGraph& graph, OrtNode& node) {
  std::unique_ptr<OrtNode>& place = place_for_part<OrtNode>(graph);
  graph.graph.nodes.push_back(node.node);
  place.reset(&node);
}

void create_model(const char* const* domains, const int* versions, size_t count, OrtModel*& out) {
  Opsets opsets;
  const std::vector<std::string> names = names_from(domains, count, "domain");
  for (size_t i = 0; i < count; ++i)
    opsets[canonical_domain(names[i])] = array_argument(versions, count, "the list of versions")[i];
  out = new OrtModel{std::move(opsets)};
}

void add_graph(OrtModel& model, OrtGraph& graph) {
  check(model.graph == nullptr, "the model already has a graph");
  model.graph.reset(&graph);
}

const ModelGraph& graph_of(const OrtModel& model) {
  check(model.graph != nullptr, "the model has no graph");
  return model.graph->graph;
}

void create_session(const OrtEnv& env, const OrtModel& model, const OrtSessionOptions* options, OrtSession*& out) {
  auto session = std::make_unique<OrtSession>();
  session->load(env, options, nullptr, {}, [&](const ReadOptions& /*read*/) { return edited_model(model); });
  out = session.release();
}

// The model comes from the path, or else from the bytes.
OrtSession* create_draft(const OrtEnv& env, const char* path, std::string_view bytes,
                         const OrtSessionOptions* options) {
  auto session = std::make_unique<OrtSession>();
  session->draft.reset(new OrtSession::Draft{env, std::string(bytes)});
  OrtSession::Draft& draft = *session->draft;
  ReadOptions read = options ? options->read_options() : ReadOptions();
  read.wants_inner_values = true;
  read.external.replaced.clear();  // other options may finish it
  draft.model = path ? read_model_file(path, read) : read_model_bytes(draft.bytes, read);
  draft.signature = std::make_unique<Signature>(draft.model);
  return session.release();
}

OrtSession::Draft& draft_of(OrtSession& session) {
  check(session.draft != nullptr, ErrorCode::Failed, "the session is finished, and can no longer be edited");
  return *session.draft;
}

void apply_model(OrtSession& session, OrtModel& additions) {
  OrtSession::Draft& draft = draft_of(session);
  const ModelGraph& added = graph_of(additions);
  Model model = draft.model;
  for (const auto& [domain, version] : additions.opsets) {
    const int64_t own = model.opsets.try_emplace(domain, version).first->second;
    check(own == version, ErrorCode::Failed, "the model has opset {} of the domain {}, which cannot change to {}", own,
          quote(domain), version);
  }
  ModelGraph& graph = model.graph;
  if (!added.inputs.empty()) graph.inputs = added.inputs;
  if (!added.outputs.empty()) graph.outputs = added.outputs;
  graph.nodes.insert(graph.nodes.end(), added.nodes.begin(), added.nodes.end());
  for (const Initializer& old : graph.initializers)
    check(!additions.graph->initializer_names.contains(old.name), ErrorCode::Failed,
          "the model already has an initializer {}", quote(old.name));
  graph.initializers.insert(graph.initializers.end(), added.initializers.begin(), added.initializers.end());
  draft.signature = std::make_unique<Signature>(model);
  draft.model = std::move(model);
}

void finalize(OrtSession& session, const OrtSessionOptions* options, OrtPrepackedWeightsContainer* shared) {
  const OrtSession::Draft& draft = draft_of(session);
  session.load(draft.env, options, shared, {}, [&](const ReadOptions& /*read*/) { return draft.model; });
  session.draft.reset();
}

void opset_for_domain(const OrtSession& session, Text domain, int& out) {
  const Opsets& opsets = session.signature().opsets();
  const auto found = opsets.find(canonical_domain(domain));
  check(found != opsets.end(), ErrorCode::Failed, "the model imports no opset for the domain {}", quote(domain.text));
  out = static_cast<int>(found->second);
}

}  // namespace

Model edited_model(const OrtModel& model) { return {kIrVersion, model.opsets, {}, graph_of(model), {}}; }

void bind_model_parts(OrtApi& api) {
  api.ReleaseValueInfo = release;
  api.ReleaseNode = release;
  api.ReleaseGraph = release;
  api.ReleaseModel = release;
  ORTOLAN_BIND(GetValueInfoName, [](const OrtValueInfo& value, const char*& out) { out = value.name.c_str(); });
  ORTOLAN_BIND(GetValueInfoTypeInfo, [](const OrtValueInfo& value, const OrtTypeInfo*& out) { out = &value.type; });
}

void bind_model_editor(OrtModelEditorApi& api) {
  ORTOLAN_BIND(CreateValueInfo, [](Text name, const OrtTypeInfo& type, OrtValueInfo*& out) {
    check(*name.text != '\0', "the name of a value must not be empty");
    out = new OrtValueInfo{name, type};
  });
  ORTOLAN_BIND(CreateNode, create_node);
  ORTOLAN_BIND(CreateGraph, [](OrtGraph*& out) { out = new OrtGraph(); });
  ORTOLAN_BIND(SetGraphInputs, set_values<&ModelGraph::inputs>);
  ORTOLAN_BIND(SetGraphOutputs, set_values<&ModelGraph::outputs>);
  ORTOLAN_BIND(AddInitializerToGraph, add_initializer);
  ORTOLAN_BIND(AddNodeToGraph, add_node);
  ORTOLAN_BIND(CreateModel, create_model);
  ORTOLAN_BIND(AddGraphToModel, add_graph);
  ORTOLAN_BIND(CreateSessionFromModel, create_session);

  ORTOLAN_BIND(CreateModelEditorSession, [](const OrtEnv& env, Text path, const OrtSessionOptions* options,
                                            OrtSession*& out) { out = create_draft(env, path.text, {}, options); });
  ORTOLAN_BIND(CreateModelEditorSessionFromArray, [](const OrtEnv& env, const void* data, size_t size,
                                                     const OrtSessionOptions* options, OrtSession*& out) {
    out = create_draft(
        env, nullptr, {array_argument(static_cast<const char*>(data), size, "the model's data").data(), size}, options);
  });
  ORTOLAN_BIND(SessionGetOpsetForDomain, opset_for_domain);
  ORTOLAN_BIND(ApplyModelToModelEditorSession, apply_model);
  ORTOLAN_BIND(FinalizeModelEditorSession, finalize);
}

}  // namespace ortolan::engine
