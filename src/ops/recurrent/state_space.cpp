#include <cmath>

#include "kernels/dispatch.h"
#include "ops/microsoft/unsupported.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"
#include "tensor/copy.h"

// The layers of linear-attention models, which carry a state of fixed size from call to call.
namespace ortolan::engine {
namespace {

// The sequence inputs are [batch, steps, heads, size], but for beta, which has no last axis. Each head of values has a
// state.
class LinearAttention final : public Operator {
 public:
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kBeta };

  explicit LinearAttention(float scale) : Operator("LinearAttention"), scale_(scale) {}

  void infer_types(Inference& node) const override {
    for (size_t input = 0; input < node.inputs.size(); ++input) node.expect_type(input, kFloat32);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(kQuery, 4, 4);
    const Dims& q = node.shape(kQuery);
    const Dim any = Dim::unknown();
    node.expect_shape(kKey, {q[0], q[1], any, q[3]});
    node.expect_shape(kValue, {q[0], q[1], any, any});
    const Dims& v = node.shape(kValue);
    const Dims state = {q[0], v[2], q[3], v[3]};
    node.expect_shape(kPast, state);
    if (node.has(kDecay)) check_broadcasts_to(node.shape(kDecay), {q[0], q[1], v[2], q[3]}, "the decay");
    if (node.has(kBeta)) check_broadcasts_to(node.shape(kBeta), {q[0], q[1], v[2]}, "beta");
    node.out(0).shape = Dims{q[0], q[1], max(q[2], v[2]), v[3]};
    node.out(1).shape = state;
    if (node.outputs.size() > 2) node.out(2).shape = Dims{q[0], q[1], v[2], q[3], v[3]};
  }

  void run(Execution& node) const override {
    const Shape& shape = node.out(1).shape;
    node.has(kPast) ? copy(node.in(kPast), node.out(1), node.team) : node.out(1).clear();
    const PerMember<float> updates = node.scratch.take_for_each<float>(node.team.size(), shape[3]);
    node.team.for_ranges(shape[0] * shape[1], node.in(0).shape[1] * shape[2] * shape[3], [&](Range heads, int member) {
      for (int64_t i = heads.begin; i < heads.end; ++i) run_head(node, i / shape[1], i % shape[1], updates[member]);
    });
  }

 private:
  void run_head(const Execution& node, int64_t entry, int64_t head, float* update) const {
    const Shape& shape = node.out(1).shape;
    const int64_t heads = shape[1], depth = shape[2], width = shape[3];
    const int64_t steps = node.in(0).shape[1];
    const int64_t readers = node.out().shape[2] / heads;
    const float scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(depth));
    const Tensor decay = node.has(kDecay) ? node.in(kDecay).broadcast_to({shape[0], steps, heads, depth}) : Tensor();
    const Tensor beta = node.has(kBeta) ? node.in(kBeta).broadcast_to({shape[0], steps, heads}) : Tensor();
    float* state = node.out(1).as<float>() + (entry * heads + head) * depth * width;
    // result = factor * the weighted sum of the state's rows
    const auto read = [&](const float* weights, float factor, float* result) {
      std::fill_n(result, width, 0.0F);
      for (int64_t i = 0; i < depth; ++i) add_scaled(state + i * width, weights[i], width, result);
      kernels().affine(result, factor, 0, width, result);
    };
    for (int64_t token = entry * steps; token < (entry + 1) * steps; ++token) {
      // Head `index` of `count`, in a tensor that may have fewer.
      const auto vector_of = [&](const Tensor& x, int64_t index, int64_t count) {
        return x.as<float>() + (token * x.shape[2] + index * x.shape[2] / count) * x.shape[3];
      };
      const auto gate_of = [&](const Tensor& x) {
        return x.as<float>() + offset_of(token * heads + head, x.shape, x.strides, 3);
      };
      const float* key = vector_of(node.in(kKey), head, heads);
      for (int64_t i = 0; decay.data && i < depth; ++i)
        kernels().affine(state + i * width, std::exp(gate_of(decay)[i * decay.strides[3]]), 0, width,
                         state + i * width);
      beta.data ? read(key, -*gate_of(beta), update) : static_cast<void>(std::fill_n(update, width, 0.0F));
      add_scaled(vector_of(node.in(kValue), head, heads), beta.data ? *gate_of(beta) : 1, width, update);
      for (int64_t i = 0; i < depth; ++i) add_scaled(update, key[i], width, state + i * width);
      for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader)
        read(vector_of(node.in(kQuery), reader, heads * readers), scale,
             vector_of(node.out(), reader, heads * readers));
      if (node.outputs.size() > 2)
        std::copy_n(state, depth * width, node.out(2).as<float>() + (token * heads + head) * depth * width);
    }
  }

  static void add_scaled(const float* x, float factor, int64_t count, float* sums) {
    const int64_t whole = count / kernels().lanes * kernels().lanes;
    const float* sources[] = {sums, x};
    const float factors[] = {1, factor};
    kernels().combine(sources, factors, 2, whole, sums);
    for (int64_t i = whole; i < count; ++i) sums[i] += factor * x[i];
  }

  float scale_;
};

void lower_linear_attention(Lowering& node) {
  refuse_attributes(node, {"state_window"});
  const int64_t query_heads = node.count("q_num_heads");
  const int64_t key_heads = node.count("kv_num_heads");
  const int64_t heads = node.integer("v_num_heads", 0) == 0 ? key_heads : node.count("v_num_heads");
  check(heads % key_heads == 0 && (heads == key_heads ? query_heads % heads == 0 : query_heads == key_heads),
        ErrorCode::InvalidGraph, "{} heads of queries, {} of keys and {} of values do not fit each other", query_heads,
        key_heads, heads);
  const size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool is_gated = rule < 2;
  const bool has_delta = rule % 2 == 0;
  check((node.input(4) || !is_gated) && (node.input(5) || !has_delta), ErrorCode::InvalidGraph,
        "the update rule lacks its decay or its beta");
  const std::vector<Value*> inputs = {split_axis(node, node.input(0), 2, query_heads),
                                      split_axis(node, node.input(1), 2, key_heads),
                                      split_axis(node, node.input(2), 2, heads),
                                      node.input(3),
                                      is_gated ? split_axis(node, node.input(4), 2, heads) : nullptr,
                                      has_delta ? node.input(5) : nullptr};
  node.finish(
      node.add_node(std::make_shared<LinearAttention>(node.number("scale", 0)), inputs, node.wants(2) ? 3 : 2).outputs);
  node.results[0] = merge_axes(node, node.results[0], 2);
  for (const size_t output : {1, 2}) node.set_result_type(output, node.stated_type(node.input(3) ? 3 : 0));
}

void lower_causal_convolution(Lowering& node) {
  refuse_attributes(node,
                    {"state_update_capacity", "state_window", "state_length", "input_channel_offset", "channels_last"});
  check(node.integer("ndim", 1) == 1, ErrorCode::NotImplemented, "only one spatial dimension is supported");
  Value* x = node.input(0);
  const int64_t dilation = node.count("dilation", 1);
  Value* taps = size_of(node, node.input(1), 2);
  Value* history = node.emit("Mul", {node.emit("Sub", {taps, 1.0}), Shape{dilation}});
  Value* padded =
      node.input(3) ? node.emit("Concat", {node.input(3), x}, {{"axis", 2}})
                    : node.emit("Pad", {x, node.emit("Concat", {history, Shape{0}}, {{"axis", 0}}), nullptr, Shape{2}});
  Value* windows = sliding_windows(node, padded, 2, taps, node.scalar(ElementType::Int64, 1), dilation);
  Value* y = with_shape_of(
      node, node.emit("ReduceSum", {node.emit("Mul", {windows, node.input(1)}), Shape{3}}, {{"keepdims", 0}}), x);
  if (node.input(2)) y = node.emit("Add", {y, align_with_axis(node, node.input(2), y, 1)});
  if (node.choice("activation", {"none", "silu", "swish"}) != 0) y = node.emit("Swish", {y});
  node.finish({y, slice(node, padded, 2, size_of(node, x, 2))});
}

constexpr OperatorEntry kEntries[] = {
    {"LinearAttention", 3, 6, lower_linear_attention, kComputes, 3},
    {"CausalConvWithState", 2, 4, lower_causal_convolution, kComputes, 2},
};

}  // namespace

OperatorEntries state_space_operators() { return kEntries; }

}  // namespace ortolan::engine
