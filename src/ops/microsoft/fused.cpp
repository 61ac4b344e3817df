#include "ops/attention/heads.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"

// What ONNX Runtime's optimizers fuse. Each is taken apart into standard operators, which our own passes fuse again.
namespace ortolan::engine {
namespace {

// The lowering of a standard operator of the same meaning.
void lower_as_standard(Lowering& node) {
  node.finish(node.emit_all(node.op_type(), {node.inputs().begin(), node.inputs().end()}, node.output_count(),
                            node.attributes()));
}

Value* biased_input(Lowering& node) { return add_biases(node, node.input(0), node.input(1)); }

void lower_bias_split_gelu(Lowering& node) {
  const std::vector<Value*> halves = node.emit_all("Split", {biased_input(node)}, 2, {{"axis", -1}});
  node.finish({node.emit("GeGLU", {halves[1], halves[0]})});
}

Attributes norm_attributes(const Lowering& node) { return {{"epsilon", node.number("epsilon", 1e-12F)}}; }

void lower_skip_norm(Lowering& node) {
  const bool is_centred = node.op_type() == "SkipLayerNormalization";
  Value* sum = node.emit("Add", {add_biases(node, node.input(0), node.input(is_centred ? 4 : 3)), node.input(1)});
  const bool wants_statistics = node.wants(1) || node.wants(2);
  std::vector<Value*> results;
  if (is_centred) {
    results = node.emit_all("LayerNormalization", {sum, node.input(2), node.input(3)}, wants_statistics ? 3 : 1,
                            norm_attributes(node));
  } else {
    results = node.emit_all("SimplifiedLayerNormalization", {sum, node.input(2)}, wants_statistics ? 2 : 1,
                            norm_attributes(node));
    if (wants_statistics)
      results.insert(results.begin() + 1, node.emit("Expand", {0.0, node.emit("Shape", {results[1]})}));
  }
  for (const size_t output : {1, 2}) node.set_result_type(output, ElementType::Float);
  results.resize(3);
  results.push_back(sum);
  node.finish(results);
}

// `table(i)` gives input i, with the rows that `indices` name if there are any.
void finish_embedding(Lowering& node, Value* positions, FunctionRef<Value*(size_t input, Value* indices)> table) {
  Value* tokens = node.input(0);
  for (const size_t input : {2, 3, 5, 6})
    check(node.input(input) != nullptr, ErrorCode::InvalidGraph, "input {} is missing", input);
  check(!node.input(1) == !node.input(4), ErrorCode::InvalidGraph,
        "segment_ids and segment_embedding must be given together");
  if (!positions) positions = node.emit("Range", {node.scalar(ElementType::Int64, 0), size_of(node, tokens, 1), 1.0});
  Value* sum = add_biases(node, node.emit("Add", {table(2, tokens), table(3, positions)}),
                          node.input(1) ? table(4, node.input(1)) : nullptr);
  Value* is_real = node.input(7) ? cast(node, node.emit("Equal", {node.input(7), 1.0}), ElementType::Int32)
                                 : node.emit("Mul", {tokens, 0.0});
  node.finish({node.emit("LayerNormalization", {sum, table(5, nullptr), table(6, nullptr)}, norm_attributes(node)),
               node.emit("ReduceSum", {is_real, Shape{1}}, {{"keepdims", 0}}), sum});
}

Value* rows_of(Lowering& node, size_t input, Value* indices) {
  return indices ? node.emit("Gather", {node.input(input), indices}) : node.input(input);
}

void lower_embedding(Lowering& node) {
  finish_embedding(node, node.input(8), [&](size_t input, Value* indices) { return rows_of(node, input, indices); });
}

void lower_quantized_embedding(Lowering& node) {
  finish_embedding(node, nullptr, [&](size_t input, Value* indices) {
    return node.emit("DequantizeLinear",
                     {rows_of(node, input, indices), node.input(input + 6), node.input(input + 11)});
  });
}

// SkipGroupNorm also takes a skip and a bias, and gives their sum with the input.
void lower_group_norm(Lowering& node) {
  Value* skip = node.input(3);
  if (skip && skip->fact.shape && skip->fact.rank() == 2) skip = node.emit("Unsqueeze", {skip, Shape{1, 2}});
  Value* sum = add_biases(node, add_biases(node, node.input(0), skip), node.input(4));
  const int64_t channels = node.flag("channels_last", true) ? -1 : 1;
  Value* y = node.emit("GroupNormalization", {move_axis(node, sum, channels, 1), node.input(1), node.input(2)},
                       {{"num_groups", node.count("groups")}, {"epsilon", node.number("epsilon", 1e-5F)}});
  node.finish({move_axis(node, node.flag("activation") ? node.emit("Swish", {y}) : y, 1, channels), sum});
}

void lower_fused_matmul(Lowering& node) {
  const auto operand = [&](size_t input, std::string_view side) {
    return transpose_by(
        node, "MatrixOrder", node.input(input),
        [batch = node.flag(format("transBatch{}", side)), swaps = node.flag(format("trans{}", side))](size_t rank) {
          Axes axes = row_major(rank);
          if (batch && rank > 2) std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
          if (swaps && rank > 1) std::swap(axes[rank - 2], axes[rank - 1]);
          return axes;
        });
  };
  Value* y = node.emit("MatMul", {operand(0, "A"), operand(1, "B")});
  const float alpha = node.number("alpha", 1);
  node.finish({alpha == 1 ? y : node.emit("Mul", {y, alpha})});
}

// `parameters` are the activation's alpha, beta and gamma, or the bounds of a Clip.
Value* activated(Lowering& node, Value* x, const std::vector<float>& parameters) {
  const auto name = node.get_or<std::string>("activation");
  if (name.empty()) return x;
  if (name == "Clip" && parameters.size() == 2) return node.emit("Clip", {x, parameters[0], parameters[1]});
  node.choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish", "Elu", "Selu",
                             "Softplus", "Softsign", "ThresholdedRelu", "ScaledTanh", "ParametricSoftplus"});
  Attributes attributes;
  for (size_t i = 0; i < std::min<size_t>(parameters.size(), 2); ++i)
    attributes[i == 0 ? "alpha" : "beta"] = parameters[i];
  for (const std::string key : {"alpha", "beta", "gamma"}) {
    if (const auto* value = node.find<float>("activation_" + key)) attributes[key] = *value;
  }
  return node.emit(name, {x}, attributes);
}

void lower_fused_conv(Lowering& node) {
  Value* y = add_biases(node, node.emit("Conv", {node.input(0), node.input(1), node.input(2)}, node.attributes()),
                        node.input(3));
  node.finish({activated(node, y, node.get_or<std::vector<float>>("activation_params"))});
}

void lower_fused_gemm(Lowering& node) {
  node.finish(
      {activated(node, node.emit("Gemm", {node.input(0), node.input(1), node.input(2)}, node.attributes()), {})});
}

void lower_range(Lowering& node) {
  node.finish({node.emit("Range",
                         {node.input(0), node.input(1), node.input(2) ? node.input(2) : node.scalar(node.type(), 1)})});
}

void lower_unique(Lowering& node) {
  const std::vector<Value*> results = node.emit_all("Unique", {node.input(0)}, 4, {{"sorted", 0}});
  node.finish({results[0], results[2], results[3]});
}

void lower_unfold(Lowering& node) {
  node.finish({sliding_windows(node, node.input(0), node.integer("dim", -1), node.integers({node.count("size")}),
                               node.integers({node.count("step", 1)}))});
}

void lower_pad(Lowering& node) {
  node.finish(
      {node.emit("Pad", {node.input(0), reshape(node, node.input(1), {-1}), node.input(2)}, node.attributes())});
}

constexpr OperatorEntry kEntries[] = {
    {"Gelu", 1, 1, lower_as_standard},
    {"BiasGelu", 2, 2, [](Lowering& node) { node.finish({node.emit("Gelu", {biased_input(node)})}); }},
    {"FastGelu", 1, 2,
     [](Lowering& node) { node.finish({node.emit("Gelu", {biased_input(node)}, {{"approximate", "tanh"}})}); }},
    {"QuickGelu", 1, 1,
     [](Lowering& node) {
       node.finish({node.emit("Swish", {node.input(0)}, {{"alpha", node.number("alpha", 1.702F)}})});
     }},
    {"BiasSplitGelu", 2, 2, lower_bias_split_gelu},
    {"BiasAdd", 3, 3, [](Lowering& node) { node.finish({node.emit("Add", {biased_input(node), node.input(2)})}); }},
    {"SkipLayerNormalization", 3, 5, lower_skip_norm, kComputes, 4},
    {"SkipSimplifiedLayerNormalization", 3, 4, lower_skip_norm, kComputes, 4},
    {"EmbedLayerNormalization", 1, 9, lower_embedding, kExact, 3},
    {"QEmbedLayerNormalization", 1, 18, lower_quantized_embedding, kExact, 2},
    {"GroupNorm", 3, 3, lower_group_norm},
    {"SkipGroupNorm", 4, 5, lower_group_norm, kComputes, 2},
    {"FusedMatMul", 2, 2, lower_fused_matmul},
    {"TransposeMatMul", 2, 2, lower_fused_matmul},
    {"FusedGemm", 2, 3, lower_fused_gemm},
    {"FusedConv", 2, 4, lower_fused_conv},
    {"QuantizeLinear", 2, 3, lower_as_standard, kExact},
    {"DequantizeLinear", 2, 3, lower_as_standard, kExact},
    {"GatherND", 2, 2, lower_as_standard, kExact},
    {"GridSample", 2, 2, lower_as_standard, kExact},
    {"Trilu", 1, 2, lower_as_standard, kExact},
    {"CausalConvWithState", 2, 4, lower_as_standard, kExact, 2},
    {"LinearAttention", 3, 6, lower_as_standard, kExact, 2},
    {"ExpandDims", 2, 2, [](Lowering& node) { node.finish({node.emit("Unsqueeze", {node.input(0), node.input(1)})}); },
     kExact},
    {"Pad", 2, 3, lower_pad, kExact},
    {"Range", 2, 3, lower_range, kExact},
    {"Unique", 1, 1, lower_unique, kExact, 3},
    {"UnfoldTensor", 1, 1, lower_unfold, kMoves},
};

}  // namespace

OperatorEntries microsoft_fused_operators() { return kEntries; }

}  // namespace ortolan::engine
