#include <cmath>

#include "base/file.h"
#include "base/limits.h"
#include "ops/convolution/conv.h"
#include "ops/elementwise/elementwise.h"
#include "ops/movement/pad.h"
#include "passes/passes.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// The values of a finite constant that varies only along the channels of a convolution's output.
std::optional<std::vector<double>> per_channel(const Value* operand, const Tensor& filter) {
  if (!operand->constant || operand->constant->rank() > filter.rank()) return std::nullopt;
  const Tensor& tensor = *operand->constant;
  const size_t added = filter.rank() - tensor.rank();
  if (tensor.count() != 1 &&
      (added > 1 || tensor.count() != filter.shape[0] || tensor.shape[1 - added] != tensor.count()))
    return std::nullopt;
  std::vector<double> values = to_vector<double>(tensor);
  values.resize(filter.shape[0], values.empty() ? 0 : values[0]);
  return std::ranges::all_of(values, [](double v) { return std::isfinite(v); }) ? std::optional(values) : std::nullopt;
}

void fold_affine(Graph& graph, Node& node, Team& team) {
  const Value* bias = node.inputs[2];
  if (!node.inputs[1]->constant || !node.outputs[0]->fact.shape || (bias && !bias->constant)) return;
  Tensor filter = *node.inputs[1]->constant;
  if (filter.count() == 0 || filter.distinct_count() < filter.count()) return;
  std::vector<double> factors(filter.shape[0], 1);
  std::vector<double> offsets = bias ? to_vector<double>(*bias->constant) : std::vector<double>(filter.shape[0], 0);
  std::vector<Node*> chain = {&node};
  for (Value* result = node.outputs[0]; result->sole_user(); result = chain.back()->outputs[0]) {
    Node* user = result->sole_user();
    const std::string_view name = user->op->name();
    if (name != "Add" && name != "Mul" && (name != "Sub" || user->inputs[0] != result)) break;
    const auto values = per_channel(user->inputs[user->inputs[0] == result ? 1 : 0], filter);
    if (!values) break;
    for (size_t c = 0; c < factors.size(); ++c) {
      const double value = (*values)[c];
      if (name == "Mul") factors[c] *= value;
      offsets[c] = name == "Mul" ? offsets[c] * value : name == "Add" ? offsets[c] + value : offsets[c] - value;
    }
    chain.push_back(user);
  }
  if (chain.size() == 1) return;

  Value* weights = node.inputs[1];
  if (std::ranges::any_of(factors, [](double factor) { return factor != 1; })) {
    const Tensor scaled = dense_copy(filter, team);
    release_file_pages(filter.owner, filter.data + filter.extent().begin * 4, filter.extent().size() * 4);
    const int64_t length = element_count(filter.shape, 1);
    for (int64_t c = 0; c < filter.shape[0]; ++c) {
      for (float& weight : std::span(scaled.as<float>() + c * length, length)) weight *= static_cast<float>(factors[c]);
    }
    weights = graph.constant(scaled);
  }
  const Conv& conv = *node.as<Conv>();
  Builder builder(graph, &node, merged_origins(chain));
  Value* new_bias = graph.constant(make_tensor<double>(ElementType::Float, {filter.shape[0]}, offsets));
  graph.replace(chain.back()->outputs[0],
                builder.add(std::make_shared<Conv>(conv.window, conv.groups), {node.inputs[0], weights, new_bias}));
}

// Only into convolutions: to a pool, padding is not the same as zeros.
void fold_padding(Graph& graph, Node& node) {
  const Conv& conv = *node.as<Conv>();
  const auto* pad = produced_by<Pad>(node.inputs[0]);
  if (pad == nullptr || pad->mode != Pad::kConstant || conv.window.is_same() || !node.outputs[0]->fact.shape) return;
  Node& padder = *node.inputs[0]->producer;
  if (!padder.inputs[1]->constant || (padder.inputs[2] && padder.inputs[2]->scalar() != 0) || padder.inputs[3]) return;
  const std::vector<int64_t> pads = to_vector<int64_t>(*padder.inputs[1]->constant);
  const size_t rank = pads.size() / 2;
  WindowAttributes window = conv.window;
  window.padding = WindowAttributes::kExplicit;
  window.pads.clear();
  for (size_t i = 0; i < pads.size(); ++i) {
    const bool is_spatial = i % rank >= 2;
    if (pads[i] < 0 || pads[i] > (is_spatial ? limits::kWindowAttribute : 0)) return;
    if (is_spatial) window.pads.push_back(conv.window.pad(window.pads.size()) + pads[i]);
  }
  node.origins = merged_origins(std::array{&node, &padder});
  node.op = std::make_shared<Conv>(std::move(window), conv.groups);
  node.key.clear();
  graph.set_input(node, 0, padder.inputs[0]);
}

}  // namespace

void fold_into_convolutions(Graph& graph, Team& team) {
  for (Node* node : graph.nodes()) {
    if (node->as<Conv>() == nullptr) continue;
    fold_padding(graph, *node);
    fold_affine(graph, *node, team);
  }
}

}  // namespace ortolan::engine
