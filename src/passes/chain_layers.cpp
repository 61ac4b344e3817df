#include "kernels/dispatch.h"
#include "ops/convolution/chain.h"
#include "ops/convolution/conv.h"
#include "ops/convolution/pool.h"
#include "passes/passes.h"

namespace ortolan::engine {
namespace {

// The filter of a two-dimensional convolution, if it is packed.
const Shape* packed_filter(const Node* node) {
  const Value* filter = node && node->as<Conv>() ? node->inputs[1] : nullptr;
  return filter && filter->constant && filter->constant->packed && filter->constant->rank() == 4
             ? &filter->constant->shape
             : nullptr;
}

// The only user, if that takes the result as its images.
Node* next_layer(const Node* node) {
  Node* user = node->outputs[0]->sole_user();
  return user && user->inputs[0] == node->outputs[0] ? user : nullptr;
}

bool is_dense_convolution(const Node* node) {
  const Shape* filter = packed_filter(node);
  return filter && node->as<Conv>()->groups == 1 && !node->as<Conv>()->is_depthwise(*filter);
}

// Wider filters over a vector of channels or more are left to Winograd.
bool can_lead(const Node* node) {
  return is_dense_convolution(node) &&
         (element_count(*packed_filter(node), 2) == 1 || (*packed_filter(node))[1] < kernels().lanes);
}

bool can_follow(const Node* node) {
  if (const Shape* filter = packed_filter(node)) return node->as<Conv>()->is_depthwise(*filter);
  return node && node->as<Pool>() && node->outputs.size() == 1 && node->as<Pool>()->attributes.kernel.size() == 2;
}

bool can_end(const Node* node) {
  if (!is_dense_convolution(node) || element_count(*packed_filter(node), 2) != 1) return false;
  const WindowAttributes& window = node->as<Conv>()->window;
  return window.stride(0) == 1 && window.stride(1) == 1 &&
         std::ranges::count(window.pads, 0) == std::ssize(window.pads);
}

}  // namespace

void chain_layers(Graph& graph) {
  for (Node* first : graph.nodes()) {
    if (first->is_erased() || !can_lead(first) || !first->outputs[0]->fact.shape || !can_follow(next_layer(first)))
      continue;
    std::vector<Node*> nodes = {first, next_layer(first)};
    if (can_end(next_layer(nodes[1]))) nodes.push_back(next_layer(nodes[1]));
    std::vector<LayerChain::Layer> layers;
    std::vector<Value*> inputs = {first->inputs[0]};
    for (const Node* node : nodes) {
      layers.push_back({node->op, node->inputs.size()});
      inputs.insert(inputs.end(), node->inputs.begin() + 1, node->inputs.end());
    }
    Builder builder(graph, nodes.back(), merged_origins(nodes));
    graph.replace(nodes.back()->outputs[0],
                  builder.add(std::make_shared<LayerChain>(std::move(layers)), std::move(inputs)));
  }
}

}  // namespace ortolan::engine
