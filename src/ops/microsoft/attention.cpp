#include "ops/attention/heads.h"
#include "ops/elementwise/cast.h"
#include "ops/microsoft/unsupported.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/quantization/quantize.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Which keys count, as bool [batch, 1, queries or 1, keys]. The inputs are the mask, q and k. A mask of rank 1 holds
// where each entry's keys end, and then perhaps where they start. One of higher rank holds a flag for each key.
class KeyMask final : public Operator {
 public:
  KeyMask() : Operator("KeyMask") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kIndexTypes);
    node.out().type = ElementType::Bool;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 1, 3);
    const Dim& batch = node.shape(1)[0];
    const Dim& keys = node.shape(2)[2];
    const Dims& mask = node.shape(0);
    const Dim rows = mask.size() == 3 ? node.shape(1)[2] : 1;
    if (mask.size() == 1) {
      check(!differ(mask[0], batch) || !differ(mask[0], batch * 2) || !differ(mask[0], batch * 3 + 2),
            "a mask of {} lengths does not fit a batch of {}", mask[0], batch);
    } else {
      check_broadcasts_to(mask, mask.size() == 3 ? Dims{batch, rows, keys} : Dims{batch, keys}, "the mask");
    }
    node.out().shape = Dims{batch, 1, rows, keys};
  }

  void arrange(Arrangement& /*node*/) const override {}

  void run(Execution& node) const override {
    const Shape& shape = node.out().shape;
    const Tensor& mask = node.in(0);
    const std::vector<int64_t> values =
        to_vector<int64_t>(mask.rank() == 1 ? mask
                                            : mask.broadcast_to(mask.rank() == 3 ? Shape{shape[0], shape[2], shape[3]}
                                                                                 : Shape{shape[0], shape[3]}));
    for (int64_t i = 0; i < node.out().count(); ++i) {
      const int64_t entry = i / shape[3];
      const int64_t key = i % shape[3];
      node.out().as<bool>()[i] =
          mask.rank() > 1 ? values[i] > 0
                          : key < values[entry] && (mask.count() != 2 * shape[0] || key >= values[shape[0] + entry]);
    }
  }
};

Value* joined_steps(Lowering& node, Value* past, Value* fresh) {
  return past ? node.emit("Concat", {past, fresh}, {{"axis", 2}}) : fresh;
}

// What Attention and MultiHeadAttention share. A padded key is held back by a finite bias, so a row of padding still
// has weights.
Attended attend_with_masks(Lowering& node, Attending job, Value* mask, Value* past_steps) {
  if (mask) {
    Value* is_visible = node.add(std::make_shared<KeyMask>(), {mask, job.q, job.k});
    job.bias = add_biases(node, job.bias,
                          mask_as_bias(node, is_visible, job.q->fact.type, node.number("mask_filter_value", -10000)));
  }
  job.bias = add_biases(
      node, job.bias,
      window_bias(node, job.q, job.k, {.offset = past_steps, .right = node.flag("unidirectional") ? 0 : -1}));
  job.scale = node.number("scale", 0);
  const Attended result = attend(node, job);
  return {merge_heads(node, result.heads), result.scores};
}

// `projected` holds q, k and v side by side, and `past` the keys and the values on top of each other.
void finish_packed_attention(Lowering& node, Value* projected, Value* mask, Value* past, Value* bias) {
  refuse_attributes(node, {"do_rotary", "past_present_share_buffer"});
  const Shape sizes = node.list("qkv_hidden_sizes");
  std::vector<Value*> parts =
      node.emit_all("Split", {projected, sizes.empty() ? nullptr : node.integers(sizes)}, 3, {{"axis", 2}});
  for (size_t i = 0; i < 3; ++i) {
    Value* earlier = past && i > 0
                         ? node.emit("Gather", {past, node.scalar(ElementType::Int64, static_cast<double>(i - 1))})
                         : nullptr;
    parts[i] = joined_steps(node, earlier, split_heads(node, parts[i], node.count("num_heads")));
  }
  Value* y =
      attend_with_masks(node, {parts[0], parts[1], parts[2], bias}, mask, past ? size_of(node, past, 3) : nullptr)
          .heads;
  const auto layer = [&](size_t i) { return node.emit("Unsqueeze", {parts[i], Shape{0}}); };
  node.finish({y, node.wants(1) ? node.emit("Concat", {layer(1), layer(2)}, {{"axis", 0}}) : nullptr});
}

void lower_attention(Lowering& node) {
  Value* projected = add_biases(node, node.emit("MatMul", {node.input(0), node.input(1)}), node.input(2));
  finish_packed_attention(node, projected, node.input(3), node.input(4), node.input(5));
}

void lower_quantized_attention(Lowering& node) {
  Value* sums =
      cast(node, integer_product(node, node.input(0), node.input(6), node.input(1), node.input(7)), ElementType::Float);
  Value* projected =
      node.emit("Add", {node.emit("Mul", {sums, node.emit("Mul", {node.input(3), node.input(4)})}), node.input(2)});
  for (const size_t output : {0, 1}) node.set_result_type(output, node.stated_type(2));
  finish_packed_attention(node, projected, node.input(5), node.input(8), nullptr);
}

void lower_multi_head_attention(Lowering& node) {
  refuse_inputs(node, {9});
  const int64_t heads = node.count("num_heads");
  std::array<Value*, 3> parts = {node.input(0), node.input(1), node.input(2)};
  // An input of rank 5 holds those after it too, head by head.
  for (size_t first = 0; first < 2; ++first) {
    Value* packed = parts[first + 1] == nullptr ? parts[first] : nullptr;
    for (size_t i = first; packed && i < 3; ++i)
      parts[i] = merge_axes(
          node,
          node.emit("Gather", {packed, node.scalar(ElementType::Int64, static_cast<double>(i - first))}, {{"axis", 3}}),
          2);
  }
  Value* bias_start = node.scalar(ElementType::Int64, 0);
  for (Value*& part : parts) {
    // Keys and values of rank 4 are heads from an earlier step, and have their bias.
    if (node.input(3) == nullptr || (part->fact.shape && part->fact.rank() == 4)) continue;
    Value* bias_end = node.emit("Add", {bias_start, size_of(node, part, 2)});
    part = node.emit("Add", {part, slice(node, node.input(3), 0, std::exchange(bias_start, bias_end), bias_end)});
  }
  for (Value*& part : parts) part = as_heads(node, part, heads);
  Attending job = {.q = parts[0],
                   .k = parts[1],
                   .v = parts[2],
                   .bias = node.input(5),
                   .wanted = node.wants(3) ? Attending::kBiased : Attending::kNoScores};
  Value* past_steps = node.input(8)   ? reshape(node, cast(node, node.input(8), ElementType::Int64), {})
                      : node.input(6) ? size_of(node, node.input(6), 2)
                                      : nullptr;
  std::array<Value*, 2> present{};
  for (size_t i = 0; i < 2; ++i) {
    Value*& used = i == 0 ? job.k : job.v;
    if (node.input(8) == nullptr) {
      used = present[i] = joined_steps(node, node.input(6 + i), used);
      continue;
    }
    Value* added = size_of(node, used, 2);
    Value* total = node.emit("Add", {past_steps, added});
    present[i] = append_to_cache(node, node.input(6 + i), used, past_steps, added, total);
    used = slice(node, present[i], 2, 0, total);
  }
  const Attended result = attend_with_masks(node, job, node.input(4), past_steps);
  node.finish({result.heads, present[0], present[1], result.scores});
}

// The keys' or the values' side of GroupQueryAttention. A quantized cache holds int8, or two 4-bit codes to a byte.
class Cache {
 public:
  Cache(Lowering& node, size_t side) : node_(node), past_(node.input(3 + side)) {
    const size_t granularity =
        node.choice(side == 0 ? "k_quant_type" : "v_quant_type", {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    if (granularity == 0) return;
    check(node.input(12 + side) != nullptr, ErrorCode::InvalidGraph, "a quantized cache needs its scale");
    scale_ =
        reshape(node, node.input(12 + side), granularity == 1 ? Shape() : Shape{node.count("kv_num_heads"), 1, -1});
    has_nibbles_ = node.integer("kv_cache_bit_width", 8) == 4;
    type_ = has_nibbles_ ? ElementType::Int4 : past_ ? past_->fact.type : ElementType::Int8;
    node.set_result_type(1 + side, has_nibbles_ ? ElementType::Uint8 : type_);
  }

  Value* append(Value* fresh, Value* kept, Value* added, Value* total) const {
    if (scale_) fresh = to_quantized(node_, node_.emit("Div", {fresh, scale_}), nullptr, type_);
    if (has_nibbles_)
      fresh = node_.emit(
          "Pack", {cast(node_, node_.emit("Add", {cast(node_, fresh, ElementType::Float), 8.0}), ElementType::Uint8)},
          {{"bits", 4}});
    return append_to_cache(node_, past_, fresh, kept, added, total);
  }

  Value* read(Value* present, Value* total) const {
    Value* x = slice(node_, present, 2, 0, total);
    if (has_nibbles_) {
      x = node_.emit("Unpack", {x, node_.emit("Mul", {size_of(node_, x, 3), 2.0})}, {{"bits", 4}});
      x = node_.emit("Sub", {cast(node_, x, ElementType::Float), 8.0});
    }
    return scale_ ? node_.emit("Mul", {cast(node_, x, ElementType::Float), scale_}) : x;
  }

 private:
  Lowering& node_;
  Value* past_;
  Value* scale_ = nullptr;
  bool has_nibbles_ = false;
  ElementType type_ = ElementType::Float;
};

// [batch, steps], counting on from the first position of each entry.
Value* positions_from(Lowering& node, Value* firsts, Value* steps) {
  return node.emit(
      "Add", {reshape(node, firsts, {-1, 1}), node.emit("Range", {node.scalar(ElementType::Int64, 0), steps, 1.0})});
}

void lower_group_query_attention(Lowering& node) {
  refuse_attributes(node, {"sliding_window_cache"});
  check(node.input(5) && node.input(6) && !node.input(1) == !node.input(2), ErrorCode::InvalidGraph,
        "it needs seqlens_k and total_sequence_length, and a key only together with a value");
  const int64_t heads = node.count("num_heads");
  const int64_t shared = node.count("kv_num_heads");
  std::vector<Value*> parts =
      node.input(1)
          ? std::vector{split_heads(node, node.input(0), heads), split_heads(node, node.input(1), shared),
                        split_heads(node, node.input(2), shared)}
          : node.emit_all("Split", {split_heads(node, node.input(0), heads + 2 * shared), Shape{heads, shared, shared}},
                          3, {{"axis", 1}});
  const auto integers = [&](size_t input, const Shape& shape) {
    return reshape(node, cast(node, node.input(input), ElementType::Int64), shape);
  };
  Value* total = integers(6, {});
  Value* steps = size_of(node, parts[0], 2);
  Value* lengths = node.emit("Add", {integers(5, {-1}), 1.0});
  // A first prompt may be padded on the right, and then has fewer keys than queries.
  Value* added = node.input(16) ? integers(16, {-1}) : size_of(node, parts[1], 2);
  Value* kept = node.emit("Max", {node.emit("Sub", {lengths, added}), 0.0});
  Value* offset = node.input(16) ? kept : node.emit("Max", {node.emit("Sub", {lengths, steps}), 0.0});

  for (size_t i = 0; i < 2; ++i) {
    const float epsilon =
        node.number(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", node.number("qk_norm_epsilon", 1e-6F));
    if (node.input(14 + i))
      parts[i] = node.emit("RMSNormalization", {parts[i], node.input(14 + i)}, {{"epsilon", epsilon}});
    if (!node.flag("do_rotary")) continue;
    check(node.input(7) && node.input(8), ErrorCode::InvalidGraph, "do_rotary needs cos_cache and sin_cache");
    // Padding may stand past the end of the tables.
    Value* positions = node.input(9)
                           ? node.input(9)
                           : node.emit("Min", {positions_from(node, offset, steps), node.emit("Sub", {total, 1.0})});
    positions = slice(node, positions, 1, 0, size_of(node, parts[i], 2));
    parts[i] = rotate(node, parts[i], node.emit("Gather", {node.input(7), positions}),
                      node.emit("Gather", {node.input(8), positions}), node.flag("rotary_interleaved"));
  }
  std::array<Value*, 2> present{};
  for (size_t side = 0; side < 2; ++side) {
    const Cache cache(node, side);
    present[side] = cache.append(parts[1 + side], kept, added, total);
    parts[1 + side] = cache.read(present[side], total);
  }

  Attending job = {.q = parts[0],
                   .k = parts[1],
                   .v = parts[2],
                   .scale = node.number("scale", 0),
                   .softcap = node.number("softcap", 0),
                   .sinks = node.input(11)};
  if (!job.sinks && node.integer("smooth_softmax", 0) == 1) job.sinks = node.scalar(node.type(), 0);
  const int64_t window = node.integer("local_window_size", -1);
  job.bias =
      add_biases(node, node.input(10) ? slice(node, node.input(10), -1, 0, total) : nullptr,
                 window_bias(node, job.q, job.k,
                             {offset, lengths, window > 0 ? window - 1 : -1, node.flag("causal", true) ? 0 : -1}));
  if (node.wants(3)) job.wanted = node.integer("qk_output", 0) == 2 ? Attending::kWeights : Attending::kBiased;
  const Attended result = attend(node, job);
  node.finish({merge_heads(node, result.heads), present[0], present[1], result.scores});
}

void lower_rotary(Lowering& node) {
  refuse_attributes(node, {"is_packed_batching"});
  // A single position is that of the first step.
  Value* steps = node.emit("Range", {node.scalar(ElementType::Int64, 0), size_of(node, node.input(0), -2), 1.0});
  Value* is_single = cast(node, node.emit("Equal", {node.emit("Size", {node.input(1)}), 1.0}), ElementType::Int64);
  Value* positions = node.emit("Add", {node.input(1), node.emit("Mul", {steps, is_single})});
  node.finish(
      {node.emit("RotaryEmbedding", {node.input(0), node.input(2), node.input(3), positions}, node.attributes())});
}

constexpr OperatorEntry kEntries[] = {
    {"Attention", 2, 7, lower_attention, kComputes, 2},
    {"QAttention", 5, 9, lower_quantized_attention, kComputes, 2},
    {"MultiHeadAttention", 1, 10, lower_multi_head_attention, kComputes, 4},
    {"GroupQueryAttention", 1, 17, lower_group_query_attention, kComputes, 4},
    {"RotaryEmbedding", 4, 4, lower_rotary},
};

}  // namespace

OperatorEntries microsoft_attention_operators() { return kEntries; }

}  // namespace ortolan::engine
