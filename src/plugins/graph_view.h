#pragma once

#include <deque>

#include "handles/types.h"
#include "handles/value.h"
#include "onnx/tensor_reader.h"
#include "plugins/schemas.h"

// Graphs as the C API shows them: read-only ones for plugins, and those that the model editor builds.
struct OrtExternalInitializerInfo : ortolan::engine::ExternalPlace {};

namespace ortolan::engine {

// The nodes that a plugin has taken become nodes of this domain. The provider's name is their attribute "provider".
inline constexpr std::string_view kTakenDomain = "ortolan.plugin";

// What a model's graphs share while they are being partitioned.
struct ModelSource {
  const Model& model;
  std::string path;
  std::map<std::string, ExternalPlace> external_places;
};

struct Weight {
  // A copy that is made on first need, and that depends on no file.
  const OrtValue& value();

  Tensor source;
  bool is_constant = true;
  const ExternalPlace* place = nullptr;
  std::optional<OrtValue> copy = {};
};

// One whole graph as it stands now, by names.
struct GraphIndex {
  GraphIndex(const ModelSource& source, const ModelGraph& graph, std::shared_ptr<const GraphIndex> outer);

  // These look in the outer graphs too.
  const ValueInfo* declaration(const std::string& name) const;
  std::shared_ptr<Weight> weight(const std::string& name) const;

  const ModelSource& source;
  ModelGraph graph;
  std::shared_ptr<const GraphIndex> outer;
  std::unordered_map<std::string, const ValueInfo*> declarations;
  std::unordered_map<std::string, std::shared_ptr<Weight>> weights;
  std::unordered_map<std::string, size_t> uses;  // by nodes, and as outputs
  std::set<std::string> defined;
};

}  // namespace ortolan::engine

struct OrtValueInfo {
  std::string name;
  OrtTypeInfo type;

  const OrtNode* producer = nullptr;
  size_t output_index = 0;
  // The input's number, or -1 for a use inside a subgraph.
  std::vector<std::pair<const OrtNode*, int64_t>> consumers = {};
  std::shared_ptr<ortolan::engine::Weight> weight = {};
  bool is_input = false;
  bool is_output = false;
  bool is_outer = false;
};

struct OrtNode {
  ortolan::engine::ModelNode node;

  const OrtGraph* graph = nullptr;
  size_t id = 0;  // its place in the whole graph
  const OrtOpSchema* schema = nullptr;
  int since_version = 1;
  std::string provider = {};
  // An omitted one is null.
  std::vector<const OrtValueInfo*> inputs = {};
  std::vector<const OrtValueInfo*> outputs = {};
  std::vector<const OrtValueInfo*> implicit_inputs = {};
  std::vector<OrtOpAttr> attributes = {};  // with the defaults
  std::vector<std::pair<std::string, std::shared_ptr<const OrtGraph>>> subgraphs = {};
};

struct OrtGraph {
  OrtGraph() = default;
  // The whole graph.
  OrtGraph(std::shared_ptr<const ortolan::engine::GraphIndex> index, const OrtNode* parent);
  // The nodes with these rising ids. Its inputs and outputs are what crosses its border.
  OrtGraph(const OrtGraph& whole, std::span<const size_t> ids, bool are_constants_inputs);
  OrtGraph(const OrtGraph&) = delete;
  OrtGraph& operator=(const OrtGraph&) = delete;
  ~OrtGraph() = default;

  // A node that stands for all of this graph.
  OrtNode as_one_node(const std::string& provider) const;

  std::shared_ptr<const ortolan::engine::GraphIndex> index;  // null for the editor's
  std::string name;
  const OrtNode* parent = nullptr;
  std::deque<OrtNode> nodes;
  std::vector<const OrtValueInfo*> inputs;
  std::vector<const OrtValueInfo*> outputs;
  std::vector<const OrtValueInfo*> initializers;

  // The editor's.
  ortolan::engine::ModelGraph graph;
  std::set<std::string> initializer_names;
  // Callers go on using the parts that they have handed over.
  std::vector<std::shared_ptr<void>> parts;

 private:
  OrtValueInfo& value(const std::string& key);
  void add_node(size_t id);
  void add_input(const std::string& key);
  void add_output(const std::string& key);

  std::unordered_map<std::string, OrtValueInfo> values_;
  std::vector<OrtValueInfo*> values_in_order_;
};
