#include "ops/elementwise/elementwise.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/norm.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "passes/passes.h"
#include "passes/pattern.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// The axes of a reduction that keeps them.
std::optional<SmallVector<bool, 8>> kept_axes(const Value* reduced) {
  const Node& node = *reduced->producer;
  const Reduce& reduce = *node.as<Reduce>();
  const Value* listed = node.inputs.size() > 1 ? node.inputs[1] : nullptr;
  if (!reduce.keeps_axes || (listed && !listed->constant)) return std::nullopt;
  const std::vector<int64_t> axes = listed ? to_vector<int64_t>(*listed->constant) : std::vector<int64_t>();
  return reduce.reduced_axes(Shape(axes.begin(), axes.end()), reduced->fact.rank());
}

// Whether a scale or bias is a constant for exactly the normalized axes.
bool spans_exactly(const Value* parameter, const Dims& shape, const SmallVector<bool, 8>& axes) {
  if (!parameter->constant || parameter->fact.rank() > shape.size()) return false;
  const size_t added = shape.size() - parameter->fact.rank();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((axes[axis] ? shape[axis] : 1) != (axis < added ? 1 : (*parameter->fact.shape)[axis - added])) return false;
  }
  return true;
}

void rewrite_layer_norms(Graph& graph, bool centred) {
  const Pattern x;
  const Pattern epsilon;
  const Pattern scale;
  const Pattern bias;
  const Pattern mean = op("ReduceMean", {x});
  const Pattern distance = centred ? x - mean : x;
  const Pattern variance = op("ReduceMean", {distance * distance});
  const Pattern deviation = op("Sqrt", {variance + epsilon});
  const Pattern inverse = either({op("Reciprocal", {deviation}), 1 / deviation, op("Pow", {variance + epsilon, -0.5})});
  const Pattern plain = either({distance / deviation, distance * inverse});
  const Pattern scaled = either({plain * scale, plain});

  rewrite(graph, either({scaled + bias, scaled}), [&](const Match& m, Builder& b) -> Value* {
    const Dims& shape = *m[x]->fact.shape;
    const auto axes = kept_axes(m[variance]);
    if (!axes || !m[epsilon]->scalar() || (centred && kept_axes(m[mean]) != axes)) return nullptr;
    // Normalized axes that are not last, as the channels of an image, get there by a transpose, which is a view.
    Axes order = row_major(shape.size());
    const auto normalized = std::ranges::stable_partition(order, [&](int64_t axis) { return !(*axes)[axis]; });
    if (normalized.empty() || std::ranges::any_of(std::array{m[scale], m[bias]},
                                                  [&](Value* p) { return p && !spans_exactly(p, shape, *axes); }))
      return nullptr;
    Axes back = order;
    Shape sizes;
    for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
    for (const int64_t axis : normalized) sizes.push_back(shape[axis].value());
    const auto permuted = [&](Value* value, const Axes& by) {
      return by == row_major(by.size()) ? value : b.add(transpose(by), {value});
    };
    const auto as_row = [&](Value* parameter) { return parameter ? reshape(b, parameter, sizes) : nullptr; };
    const auto norm =
        std::make_shared<LayerNorm>(-std::ssize(normalized), static_cast<float>(*m[epsilon]->scalar()), centred);
    return permuted(b.add(norm, {permuted(m[x], order), as_row(m[scale]), as_row(m[bias])}), back);
  });
}

// Before opset 18, PyTorch writes GroupNorm as an instance norm of [images, groups, rest], which would undo
// channels-last.
void rewrite_group_norms(Graph& graph) {
  const Pattern x;
  const Pattern scale;
  const Pattern bias;
  const Pattern grouped = op("Reshape", {x});
  const Pattern norm = op("GroupNorm", {grouped, scale, bias});
  const Pattern root = op("Reshape", {norm});
  rewrite(graph, root, [&](const Match& m, Builder& b) -> Value* {
    const Dims& shape = *m[x]->fact.shape;
    const Dims& groups = *m[grouped]->fact.shape;
    const GroupNorm& instance_norm = *produced_by<GroupNorm>(m[norm]);
    const bool fits = instance_norm.groups == 0 && shape.size() > 2 && shape[0] == groups[0] &&
                      shape[1].is_constant() && groups[1].is_constant() && groups[1].value() > 0 &&
                      shape[1].value() % groups[1].value() == 0 && shape == *m[root]->fact.shape;
    return fits
               ? b.add(std::make_shared<GroupNorm>(groups[1].value(), instance_norm.epsilon), {m[x], m[scale], m[bias]})
               : nullptr;
  });
}

}  // namespace

void rewrite_norms(Graph& graph) {
  rewrite_layer_norms(graph, true);
  rewrite_layer_norms(graph, false);
  rewrite_group_norms(graph);
}

void rewrite_log_softmax(Graph& graph) {
  const Pattern x;
  const Pattern peak = op("ReduceMax", {x});
  const Pattern shifted = x - peak;
  const Pattern sum = op("ReduceSum", {op("Exp", {shifted})});
  const auto replacement = [&](const Match& m, Builder& b) -> Value* {
    const auto axes = kept_axes(m[sum]);
    if (!axes || kept_axes(m[peak]) != axes || std::ranges::count(*axes, true) != 1) return nullptr;
    return log_softmax(b, m[x], std::ranges::find(*axes, true) - axes->begin());
  };
  rewrite(graph, shifted - op("Log", {sum}), replacement, kNativeFloats);
}

}  // namespace ortolan::engine
