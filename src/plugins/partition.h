#pragma once

#include "plugins/step.h"

// What a provider claims of a graph.
struct OrtEpGraphSupportInfo {
  struct Claim {
    std::vector<size_t> ids;  // rising
    bool is_fused;
    bool drops_constants = false;
  };

  void add(std::span<const OrtNode* const> nodes, bool is_fused, bool drops_constants);
  const OrtKernelRegistry::Entry* kernel_for(const OrtNode& node) const {
    return registry ? registry->find(node, provider) : nullptr;
  }

  const OrtGraph& graph;
  const OrtKernelRegistry* registry;
  std::string provider;
  std::vector<Claim> claims = {};
};

struct OrtEpAssignedNode {
  std::string name;
  std::string domain;
  std::string op_type;
};

struct OrtEpAssignedSubgraph {
  void add(const ortolan::engine::ModelNode& node) {
    list.push_back(&nodes.emplace_back(OrtEpAssignedNode{node.name, node.domain, node.op_type}));
  }

  std::string provider;
  std::list<OrtEpAssignedNode> nodes = {};
  std::vector<const OrtEpAssignedNode*> list = {};
};

namespace ortolan::engine {

// Which nodes went where.
struct Assignment {
  OrtEpAssignedSubgraph& add(const std::string& provider);
  // Gives the CPU every node that no plugin has taken.
  void add_rest(const ModelGraph& graph);

  std::list<OrtEpAssignedSubgraph> parts;
  std::vector<const OrtEpAssignedSubgraph*> list;
};

// Lets providers take their shares of an annotated model, one after another.
class Partitioner {
 public:
  Partitioner(Model& model, const ModelSource& source, CustomOperators& lowerings, Assignment& assignment)
      : model_(model), source_(source), lowerings_(lowerings), assignment_(assignment) {}

  // What it takes is replaced by nodes of our own domain, whose lowerings are added.
  void offer(const std::shared_ptr<Provider>& provider);

  // The model with an EPContext node for each compiled part, and the nodes that kernels took. Call it after the offers.
  Model context_model() const;
  size_t context_nodes() const { return context_nodes_; }

 private:
  void offer(ModelGraph& graph, const std::shared_ptr<const GraphIndex>& outer, const OrtNode* parent);
  OrtEpGraphSupportInfo ask(const OrtGraph& view) const;
  std::set<size_t> for_channels_last(const OrtEpGraphSupportInfo& support) const;
  void take(const OrtEpGraphSupportInfo& support, ModelGraph& graph);
  std::vector<ModelNode> compile(const std::deque<OrtGraph>& parts);
  ModelNode stand_in(const std::shared_ptr<const PluginStep>& step, const OrtNode& node,
                     std::vector<ModelNode> for_context);
  void restore(ModelGraph& graph, Opsets& opsets) const;

  Model& model_;
  const ModelSource& source_;
  CustomOperators& lowerings_;
  Assignment& assignment_;
  std::shared_ptr<Provider> provider_;
  const OrtKernelRegistry* registry_ = nullptr;
  UploadedWeights uploaded_;
  size_t fused_ = 0;
  // By the type of a stand-in.
  std::map<std::string, std::vector<ModelNode>> for_context_;
  size_t context_nodes_ = 0;
  Config compatibility_;
};

}  // namespace ortolan::engine
