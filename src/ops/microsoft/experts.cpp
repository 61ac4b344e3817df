#include "ops/linear/decoding_matmul.h"
#include "ops/microsoft/low_bit.h"
#include "ops/microsoft/unsupported.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"

// Mixtures of experts. Each token is repeated for the experts that it picks, and meets only their weights.
namespace ortolan::engine {
namespace {

// Gives rows [tokens, picks, .] times the weights of layer 1, 2 or 3 plus its bias, or null if there is no such layer.
using Layer = FunctionRef<Value*(size_t number, Value* rows, Value* experts)>;

Value* swiglu(Lowering& node, Value* gate, Value* linear) {
  const size_t fusion = linear ? 0 : node.integer("swiglu_fusion", 0) == 2 ? 2 : 1;
  if (fusion == 1) {
    linear = slice(node, gate, -1, 1, INT64_MAX, 2);
    gate = slice(node, gate, -1, 0, INT64_MAX, 2);
  } else if (fusion == 2) {
    const std::vector<Value*> halves = node.emit_all("Split", {gate}, 2, {{"axis", -1}});
    gate = halves[0], linear = halves[1];
  }
  const double limit = node.number("swiglu_limit", std::numeric_limits<float>::infinity());
  const bool limits_late = node.flag("swiglu_limit_after_activation");
  gate = node.emit("Swish", {limits_late ? gate : node.emit("Min", {gate, limit})},
                   {{"alpha", node.number("activation_alpha", 1)}});
  if (limits_late) gate = node.emit("Min", {gate, limit});
  return node.emit(
      "Mul", {gate, node.emit("Add", {node.emit("Clip", {linear, -limit, limit}), node.number("activation_beta", 0)})});
}

Value* activated(Lowering& node, Value* x, Value* linear) {
  switch (node.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"})) {
    case 0: x = node.emit("Relu", {x}); break;
    case 1: x = node.emit("Gelu", {x}, {{"approximate", "tanh"}}); break;
    case 2: x = node.emit("Swish", {x}); break;
    case 3: return swiglu(node, x, linear);
    default: break;
  }
  return linear ? node.emit("Mul", {x, linear}) : x;
}

// `shares` are the experts' weights in the result, before any are picked.
void finish_mixture(Lowering& node, Value* shares, bool normalizes, Layer layer) {
  refuse_attributes(node, {"use_sparse_mixer"});
  const int64_t picks = node.count("k", 1);
  Value* experts = node.emit_all("TopK", {node.input(1), Shape{picks}}, 2)[1];
  shares = node.emit("GatherElements", {shares, experts}, {{"axis", 1}});
  if (normalizes) shares = node.emit("Div", {shares, node.emit("ReduceSum", {shares, Shape{1}})});
  Value* tokens = node.emit("Unsqueeze", {node.emit("Flatten", {node.input(0)}, {{"axis", -1}}), Shape{1}});
  Value* rows = node.emit("Expand", {tokens, Shape{picks, 1}});
  Value* results = layer(2, activated(node, layer(1, rows, experts), layer(3, rows, experts)), experts);
  Value* weighted = node.emit("Mul", {results, node.emit("Unsqueeze", {shares, Shape{2}})});
  node.finish({reshape_like(node, node.emit("ReduceSum", {weighted, Shape{1}}), node.input(0))});
}

Value* plus_bias(Lowering& node, Value* x, Value* biases, Value* experts) {
  return biases ? node.emit("Add", {x, node.emit("Gather", {biases, experts})}) : x;
}

void lower_moe(Lowering& node) {
  check(node.input(4) != nullptr, ErrorCode::InvalidGraph, "input 4 is missing");
  finish_mixture(node, node.emit("Softmax", {node.input(1)}), node.flag("normalize_routing_weights"),
                 [&](size_t number, Value* rows, Value* experts) {
                   Value* weights = node.input(2 * number);
                   return weights ? plus_bias(node, grouped_product(node, rows, experts, weights),
                                              node.input(2 * number + 1), experts)
                                  : nullptr;
                 });
}

void lower_quantized_moe(Lowering& node) {
  check(node.get_or<std::string>("quant_type", "int") == "int" && node.integer("weights_prepacked", 0) != 1,
        ErrorCode::NotImplemented, "only integer weights in their plain layout are supported");
  check(node.input(5) != nullptr, ErrorCode::InvalidGraph, "input 5 is missing");
  // Without weights of their own, the picked experts always share the whole.
  Value* shares = node.input(14) ? node.input(14) : node.emit("Softmax", {node.input(1)});
  finish_mixture(node, shares, !node.input(14) || node.flag("normalize_routing_weights"),
                 [&](size_t number, Value* rows, Value* experts) -> Value* {
                   const size_t first = 3 * number - 1;
                   if (node.input(first) == nullptr) return nullptr;
                   check(node.input(first + 1) != nullptr, ErrorCode::InvalidGraph, "input {} is missing", first + 1);
                   const int64_t bits =
                       node.count(format("fc{}_expert_weight_bits", number), node.integer("expert_weight_bits", 4));
                   const BlockCodes weights = {node.input(first), node.input(first + 1), node.input(10 + number), bits,
                                               node.integer("block_size", 0)};
                   return plus_bias(node, block_product(node, rows, experts, weights), node.input(first + 2), experts);
                 });
}

constexpr OperatorEntry kEntries[] = {{"MoE", 3, 8, lower_moe}, {"QMoE", 3, 15, lower_quantized_moe}};

}  // namespace

OperatorEntries microsoft_expert_operators() { return kEntries; }

}  // namespace ortolan::engine
