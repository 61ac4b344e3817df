#include "ops/attention/heads.h"

#include <cmath>

#include "ops/elementwise/cast.h"
#include "ops/linear/attention.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// The inputs are those of `append_to_cache`, but with `fresh` first.
class AppendToCache final : public Operator {
 public:
  explicit AppendToCache(bool may_stay) : Operator("AppendToCache"), may_stay_(may_stay) {}

  void infer_types(Inference& node) const override {
    node.expect_same_type(1, 0);
    for (const size_t input : {2, 3, 4}) node.expect_type(input, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 4, 4);
    node.expect_scalar(4);
    Dims shape = node.shape(0);
    shape[2] = Dim::unknown();
    node.expect_shape(1, shape);
    for (const size_t input : {2, 3})
      check_broadcasts_to({product(node.shape(input))}, {shape[0]}, "a list of lengths");
    shape[2] = max(node.elements(4).value_or(Dims{Dim::unknown()})[0], node.has(1) ? node.shape(1)[2] : 0);
    node.out().shape = shape;
  }

  void arrange(Arrangement& node) const override {
    if (may_stay_) node.overwritable = {1};
  }

  void run(Execution& node) const override {
    const Tensor& cache = node.out();
    const std::vector<int64_t> all_kept = to_vector<int64_t>(node.in(2));
    const std::vector<int64_t> all_added = to_vector<int64_t>(node.in(3));
    const int64_t before = node.has(1) ? node.in(1).shape[2] : 0;
    const bool stays = node.has(1) && node.in(1).data == cache.data;
    const int64_t cleared = stays ? std::min(node.integer(4), cache.shape[2]) : cache.shape[2];
    uint64_t zero = 0;
    for (int64_t entry = 0; entry < cache.shape[0]; ++entry) {
      const int64_t kept = all_kept[entry % std::ssize(all_kept)];
      const int64_t added = all_added[entry % std::ssize(all_added)];
      check(kept >= 0 && kept <= before && added >= 0 && added <= node.in(0).shape[2] && kept + added <= cache.shape[2],
            "{} past and {} new steps do not fit a past of {}, an input of {} and a total of {}", kept, added, before,
            node.in(0).shape[2], cache.shape[2]);
      const auto steps = [&](const Tensor& x, int64_t first, int64_t count) {
        return x.slice(0, entry, 1).slice(2, first, count);
      };
      if (kept > 0 && !stays) copy(steps(node.in(1), 0, kept), steps(cache, 0, kept), node.team);
      copy(steps(node.in(0), 0, added), steps(cache, kept, added), node.team);
      if (kept + added < cleared)
        copy(Tensor::borrow(cache.type, {}, &zero), steps(cache, kept + added, cleared - kept - added), node.team);
    }
  }

 private:
  bool may_stay_;
};

Value* swap_middle_axes(Lowering& node, Value* x) {
  return node.emit("Transpose", {x}, {{"perm", Integers{0, 2, 1, 3}}});
}

// From anything that broadcasts to [batch, heads, ., .] to [batch, heads of k, heads that share one, ., .].
Value* in_groups(Lowering& node, Value* x, Value* k) {
  return reshape_by(node, "GroupHeads", {x, k}, [](Inference& shapes) {
    shapes.expect_rank(0, 0, 4);
    Dims shape = shapes.shape(0);
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    const Dim groups = min(shape[1], shapes.shape(1)[1]);
    check(groups != 0 && !differ(floor_div(shape[1], groups) * groups, shape[1]),
          "{} heads cannot share {} heads of keys", shape[1], shapes.shape(1)[1]);
    shape[1] = floor_div(shape[1], groups);
    shape.insert(shape.begin() + 1, groups);
    return shape;
  });
}

Value* softmax_or_zeros(Lowering& node, Value* scores, Value* sinks) {
  if (sinks) {
    Value* column = node.emit("Expand", {sinks, node.emit("Shape", {slice(node, scores, -1, 0, 1)})});
    return slice(node, node.emit("Softmax", {node.emit("Concat", {column, scores}, {{"axis", -1}})}), -1, 1);
  }
  Value* is_masked = node.emit("Equal", {node.emit("ReduceMax", {scores, Shape{-1}}), -kInfinity});
  return node.emit("Where", {is_masked, node.scalar(scores->fact.type, 0), node.emit("Softmax", {scores})});
}

}  // namespace

Value* split_heads(Lowering& node, Value* x, int64_t heads) {
  return swap_middle_axes(node, split_axis(node, x, 2, heads));
}
Value* merge_heads(Lowering& node, Value* x) { return merge_axes(node, swap_middle_axes(node, x), 2); }

// Both forms go through [batch, steps or 1, heads, 1 or steps, size], where one transposition serves them.
Value* as_heads(Lowering& node, Value* x, int64_t heads, Value* table) {
  x = reshape_by(node, "EitherForm", {x, table}, [heads](Inference& shapes) {
    shapes.expect_rank(0, 3, 4);
    const Dims& s = shapes.shape(0);
    if (s.size() == 4) return Dims{s[0], 1, s[1], s[2], s[3]};
    const Dim count = heads > 0 || !shapes.has(1) || shapes.in(1).rank() == 0
                          ? heads
                          : floor_div(s[2], max(shapes.shape(1).back() * 2, 1));
    check(count.highest() > 0 && !differ(floor_div(s[2], count) * count, s[2]),
          "the shape {} does not divide into {} heads", s, count);
    return Dims{s[0], s[1], count, 1, floor_div(s[2], count)};
  });
  return merge_axes(node, move_axis(node, x, 1, 2), 2);
}

Value* in_form_of(Lowering& node, Value* heads, Value* original) {
  Value* x = reshape_by(node, "BothForms", {heads, original}, [](Inference& shapes) {
    Dims shape = shapes.shape(0);
    shape.insert(shape.begin() + (shapes.in(1).rank() == 3 ? 3 : 2), 1);
    return shape;
  });
  return reshape_by(node, "OriginalForm", {move_axis(node, x, 1, 2), original}, [](Inference& shapes) {
    const Dims& s = shapes.shape(0);
    return shapes.in(1).rank() == 3 ? Dims{s[0], s[1], s[2] * s[4]} : Dims{s[0], s[2], s[3], s[4]};
  });
}

Value* add_biases(Lowering& node, Value* a, Value* b) { return a && b ? node.emit("Add", {a, b}) : a ? a : b; }

Value* mask_as_bias(Lowering& node, Value* is_visible, ElementType type, double hidden) {
  return node.emit("Where", {cast(node, is_visible, ElementType::Bool), node.scalar(type, 0), hidden});
}

Value* window_bias(Lowering& node, Value* q, Value* k, const KeyWindow& window, double hidden) {
  const auto count_to = [&](Value* x) {
    return node.emit("Range", {node.scalar(ElementType::Int64, 0), size_of(node, x, 2), 1.0});
  };
  const auto per_entry = [&](Value* x) { return reshape(node, cast(node, x, ElementType::Int64), {-1, 1, 1, 1}); };
  Value* is_visible = nullptr;
  const auto require = [&](std::string_view comparison, Value* bound) {
    Value* holds = node.emit(comparison, {count_to(k), bound});
    is_visible = is_visible ? node.emit("And", {is_visible, holds}) : holds;
  };
  Value* positions = add_biases(node, node.emit("Unsqueeze", {count_to(q), Shape{1}}),
                                window.offset ? per_entry(window.offset) : nullptr);
  // No sequence is longer, and sums with this cannot overflow.
  constexpr int64_t kFar = int64_t{1} << 50;
  if (window.left >= 0) require("GreaterOrEqual", node.emit("Sub", {positions, Shape{std::min(window.left, kFar)}}));
  if (window.right >= 0) require("LessOrEqual", node.emit("Add", {positions, Shape{std::min(window.right, kFar)}}));
  if (window.key_count) require("Less", per_entry(window.key_count));
  return is_visible ? mask_as_bias(node, is_visible, q->fact.type, hidden) : nullptr;
}

Attended attend(Lowering& node, const Attending& job) {
  const ElementType type = job.q->fact.type;
  Value* keys = node.emit("Transpose", {job.k}, {{"perm", Integers{0, 1, 3, 2}}});
  Value* q = in_groups(node, node.emit("Transpose", {job.q}, {{"perm", Integers{0, 1, 2, 3}}}), keys);
  Value* grouped_keys = node.emit("Unsqueeze", {keys, Shape{2}});
  Value* values = node.emit("Unsqueeze", {cast(node, job.v, type), Shape{2}});
  double scale = job.scale;
  if (const Dim size = q->fact.shape ? q->fact.shape->back() : Dim::unknown(); scale == 0 && size.is_constant()) {
    scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(size.value(), 1)));
  } else if (scale == 0) {
    q = node.emit("Div", {q, node.emit("Sqrt", {cast(node, size_of(node, q, -1), type)})});
    scale = 1;
  }
  if (type == ElementType::Float && job.softcap == 0 && !job.sinks && !job.modify &&
      job.wanted == Attending::kNoScores) {
    Value* bias = job.bias ? in_groups(node, cast(node, job.bias, type), keys) : nullptr;
    return {merge_axes(
                node,
                node.add(std::make_shared<Attention>(scale, Attention::kIfMasked), {q, grouped_keys, values, bias}), 1),
            nullptr};
  }
  std::array<Value*, Attending::kNoScores + 1> stages{};
  Value* x = stages[Attending::kProducts] =
      node.emit("Mul", {merge_axes(node, node.emit("MatMul", {q, grouped_keys}), 1), scale});
  if (job.softcap != 0) x = node.emit("Mul", {node.emit("Tanh", {node.emit("Div", {x, job.softcap})}), job.softcap});
  stages[Attending::kCapped] = x;
  x = stages[Attending::kBiased] = add_biases(node, x, job.bias ? cast(node, job.bias, type) : nullptr);
  if (job.modify) x = job.modify(Attending::kBiased, x);
  x = stages[Attending::kWeights] =
      softmax_or_zeros(node, x, job.sinks ? reshape(node, job.sinks, {-1, 1, 1}) : nullptr);
  if (job.modify) x = job.modify(Attending::kWeights, x);
  return {merge_axes(node, node.emit("MatMul", {in_groups(node, x, keys), values}), 1), stages[job.wanted]};
}

Value* rotate(Lowering& node, Value* heads, Value* cos, Value* sin, bool is_interleaved) {
  Value* pairs = size_of(node, cos, -1);
  Value* turned = node.emit("Mul", {pairs, 2.0});
  cos = node.emit("Unsqueeze", {cos, Shape{-3}});
  sin = node.emit("Unsqueeze", {sin, Shape{-3}});
  Value* real = is_interleaved ? slice(node, heads, -1, 0, turned, 2) : slice(node, heads, -1, 0, pairs);
  Value* imaginary = is_interleaved ? slice(node, heads, -1, 1, turned, 2) : slice(node, heads, -1, pairs, turned);
  const auto times = [&](Value* a, Value* b) { return node.emit("Mul", {a, b}); };
  Arguments parts = {node.emit("Sub", {times(real, cos), times(imaginary, sin)}),
                     node.emit("Add", {times(real, sin), times(imaginary, cos)})};
  if (is_interleaved) {
    for (Argument& part : parts) part = node.emit("Unsqueeze", {part, Shape{-1}});
    parts = {merge_axes(node, node.emit("Concat", parts, {{"axis", -1}}), -2)};
  }
  parts.emplace_back(slice(node, heads, -1, turned));
  return with_shape_of(node, node.emit("Concat", parts, {{"axis", -1}}), heads);
}

Value* append_to_cache(Lowering& node, Value* past, Value* fresh, Value* kept, Value* added, Value* room) {
  return node.add(std::make_shared<AppendToCache>(past != nullptr && past->producer == nullptr),
                  {fresh, past, kept, added, room});
}

}  // namespace ortolan::engine
