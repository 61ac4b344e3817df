#include "ops/attention/heads.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"

// The attention operators of the ONNX standard.
namespace ortolan::engine {
namespace {

Value* mask_bias(Lowering& node, Value* k) {
  Value* mask = node.input(3);
  if (mask == nullptr) return nullptr;
  mask = mask->fact.type == ElementType::Bool ? mask_as_bias(node, mask, node.type()) : cast(node, mask, node.type());
  if (node.opset() < 24 || (mask->fact.shape && mask->fact.rank() == 0)) return mask;
  // A mask that is too short hides the keys past its end.
  Value* missing = node.emit("Sub", {node.emit("Shape", {k}, {{"start", 2}, {"end", 3}}), size_of(node, mask, -1)});
  return node.emit("Pad", {mask, node.emit("Concat", {Shape{0}, missing}, {{"axis", 0}}),
                           node.scalar(node.type(), -kInfinity), Shape{-1}});
}

void lower_attention(Lowering& node) {
  const auto heads = [&](size_t input, std::string_view count) {
    return as_heads(node, node.input(input), node.integer(count, 0));
  };
  const auto after = [&](Value* past, Value* fresh) {
    return past ? node.emit("Concat", {past, fresh}, {{"axis", 2}}) : fresh;
  };
  check(!node.input(4) == !node.input(5), ErrorCode::InvalidGraph, "past_key and past_value must be given together");
  Attending job = {heads(0, "q_num_heads"), after(node.input(4), heads(1, "kv_num_heads")),
                   after(node.input(5), heads(2, "kv_num_heads"))};
  KeyWindow window = {.key_count = node.input(6),
                      .left = node.integer("left_window_size", -1),
                      .right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1)};
  if (node.input(6)) window.offset = node.emit("Sub", {node.input(6), size_of(node, job.q, 2)});
  if (node.input(4)) window.offset = size_of(node, node.input(4), 2);
  job.bias = add_biases(node, mask_bias(node, job.k), window_bias(node, job.q, job.k, window));
  job.scale = node.number("scale", 0);
  job.softcap = node.number("softcap", 0);
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  check(stage >= 0 && stage < Attending::kNoScores, ErrorCode::InvalidGraph,
        "qk_matmul_output_mode is {}, but must be from 0 to 3", stage);
  if (node.wants(3)) job.wanted = static_cast<Attending::Stage>(stage);
  Value* present_key = job.k;
  if (node.element_type("softmax_precision", node.type()) == ElementType::Double) {
    job.q = cast(node, job.q, ElementType::Double);
    job.k = cast(node, job.k, ElementType::Double);
  }
  const Attended result = attend(node, job);
  for (const size_t output : {0, 2, 3}) node.set_result_type(output, node.stated_type(output == 2 ? 2 : 0));
  node.finish({in_form_of(node, result.heads, node.input(0)), present_key, job.v, result.scores});
}

void lower_flex_attention(Lowering& node) {
  const ElementType precision = node.element_type("softmax_precision", node.type());
  const ElementType type = precision == ElementType::Double ? precision : node.type();
  Attending job = {cast(node, node.input(0), type), cast(node, node.input(1), type), node.input(2)};
  job.scale = node.number("scale", 0);
  if (node.attributes().contains("score_mod") || node.attributes().contains("prob_mod")) {
    job.modify = [&](Attending::Stage stage, Value* x) {
      const std::string_view name = stage == Attending::kWeights ? "prob_mod" : "score_mod";
      if (!node.attributes().contains(name)) return x;
      const std::vector<Value*> results = node.scope.expand(node.subgraph(name), {cast(node, x, precision)});
      check(results.size() == 1, ErrorCode::InvalidGraph, "{} has {} outputs, but must have 1", name, results.size());
      return cast(node, results[0], type);
    };
  }
  node.set_result_type(0, node.stated_type(0));
  node.finish({attend(node, job).heads});
}

void lower_rotary(Lowering& node) {
  Value* x = as_heads(node, node.input(0), node.integer("num_heads", 0), node.input(1));
  const auto table = [&](size_t input) {
    Value* rows = node.input(3) ? node.emit("Gather", {node.input(input), node.input(3)}) : node.input(input);
    const int64_t turned = node.integer("rotary_embedding_dim", 0);
    return turned > 0 ? slice(node, rows, -1, 0, turned / 2) : rows;
  };
  node.finish({in_form_of(node, rotate(node, x, table(1), table(2), node.flag("interleaved")), node.input(0))});
}

constexpr OperatorEntry kEntries[] = {
    {"Attention", 3, 7, lower_attention, kComputes, 4},
    {"RotaryEmbedding", 3, 4, lower_rotary},
};

constexpr OperatorEntry kPreviewEntries[] = {{"FlexAttention", 3, 3, lower_flex_attention}};

}  // namespace

OperatorEntries attention_operators() { return kEntries; }
OperatorEntries preview_attention_operators() { return kPreviewEntries; }

}  // namespace ortolan::engine
