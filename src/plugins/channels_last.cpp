#include "plugins/channels_last.h"

#include <numeric>

#include "plugins/annotate.h"

namespace ortolan::engine {
namespace {

constexpr std::string_view kWindowed[] = {
    "AveragePool",       "BatchNormalization", "Conv",        "ConvTranspose",         "DepthToSpace",
    "GlobalAveragePool", "GlobalMaxPool",      "GridSample",  "InstanceNormalization", "LRN",
    "MaxPool",           "QLinearConv",        "SpaceToDepth"};
constexpr std::string_view kElementwise[] = {"Add",       "Clip", "Div",  "Erf",     "Gelu", "HardSigmoid", "HardSwish",
                                             "LeakyRelu", "Mul",  "Relu", "Sigmoid", "Sub",  "Tanh"};

class Converter {
 public:
  Converter(ModelGraph& graph, const GraphIndex& index) : graph_(graph), index_(index) {}

  bool run(const std::set<size_t>& ids) {
    graph_.nodes.clear();
    for (size_t id = 0; id < index_.graph.nodes.size(); ++id) {
      ModelNode node = index_.graph.nodes[id];
      const bool is_single = !node.inputs.empty() &&
                             std::ranges::count(node.outputs, "") + 1 == std::ssize(node.outputs) &&
                             rank_of(node.outputs[0]) >= 3;
      if (is_single && ids.contains(id) && rank_of(node.inputs[0]) == rank_of(node.outputs[0])) {
        node.domain = kChannelsLastDomain;
        node.inputs[0] = twin_of(node.inputs[0]);
        add_twin_maker(std::move(node));
      } else if (is_single && follows_suit(node)) {
        for (std::string& input : node.inputs) input = twins_.contains(input) ? twins_[input] : input;
        add_twin_maker(std::move(node));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    drop_unused_nodes(graph_);
    return !twins_.empty();
  }

 private:
  int64_t rank_of(const std::string& name) const {
    if (const auto weight = index_.weight(name)) return std::ssize(weight->source.shape);
    const ValueInfo* declared = index_.declaration(name);
    return declared && declared->shape ? std::ssize(*declared->shape) : -1;
  }

  bool follows_suit(const ModelNode& node) const {
    return node.domain.empty() && std::ranges::contains(kElementwise, node.op_type) &&
           std::ranges::all_of(node.inputs, [&](const std::string& name) {
             return name.empty() || rank_of(name) == 0 ||
                    (twins_.contains(name) && rank_of(name) == rank_of(node.outputs[0]));
           });
  }

  // Axis 1 goes to the end, or comes back from there.
  void add_transpose(const std::string& from, const std::string& to, int64_t rank, bool goes_back) {
    std::vector<int64_t> order(rank);
    std::ranges::iota(order, 0);
    std::rotate(order.begin() + 1, goes_back ? order.end() - 1 : order.begin() + 2, order.end());
    graph_.nodes.push_back({to + " (transposed)", "", "Transpose", {from}, {to}, {{"perm", order}}});
  }

  const std::string& declare_twin(const std::string& name) {
    const auto weight = index_.weight(name);
    ValueInfo twin = weight ? declaration_of(type_of(weight->source)) : *index_.declaration(name);
    for (twin.name = name + " (channels-last)"; index_.declaration(twin.name) || index_.weight(twin.name);)
      twin.name += '\'';
    std::rotate(twin.shape->begin() + 1, twin.shape->begin() + 2, twin.shape->end());
    return twins_[name] = graph_.inner_values.emplace_back(std::move(twin)).name;
  }

  const std::string& twin_of(const std::string& name) {
    if (!twins_.contains(name)) add_transpose(name, declare_twin(name), rank_of(name), false);
    return twins_[name];
  }

  void add_twin_maker(ModelNode node) {
    const std::string original = node.outputs[0];
    node.outputs[0] = declare_twin(original);
    graph_.nodes.push_back(std::move(node));
    add_transpose(twins_[original], original, rank_of(original), true);
  }

  ModelGraph& graph_;
  const GraphIndex& index_;
  std::map<std::string, std::string> twins_;
};

}  // namespace

bool has_channels_last_form(const ModelNode& node) {
  return node.domain.empty() && std::ranges::contains(kWindowed, node.op_type);
}

bool make_channels_last(ModelGraph& graph, const GraphIndex& index, const std::set<size_t>& ids) {
  return !ids.empty() && Converter(graph, index).run(ids);
}

}  // namespace ortolan::engine
