#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/norm.h"
#include "ops/registry.h"
#include "tensor/widen.h"

// The normalizing operators, as the float32 norms where those apply and as plain arithmetic elsewhere.
namespace ortolan::engine {
namespace {

double epsilon_of(const Lowering& node) { return node.number("epsilon", 1e-5F); }

struct Spread {
  Value* mean;
  Value* centred;
  Value* variance;
};

Spread spread_of(Lowering& node, Value* x, const Argument& axes, bool is_centred = true) {
  Value* mean = node.emit("ReduceMean", {x, axes});
  Value* centred = is_centred ? node.emit("Sub", {x, mean}) : x;
  return {mean, centred, node.emit("ReduceMean", {node.emit("Mul", {centred, centred}), axes})};
}

Value* inverse_deviation(Lowering& node, Value* variance) {
  return node.emit("Reciprocal", {node.emit("Sqrt", {node.emit("Add", {variance, epsilon_of(node)})})});
}

// The list of axes from `first` on.
Value* axes_from(Lowering& node, Value* x, int64_t first) {
  Value* start = node.scalar(ElementType::Int64, static_cast<double>(first));
  if (first < 0) return node.emit("Range", {start, 0.0, 1.0});
  return node.emit("Range", {start, node.emit("Size", {node.emit("Shape", {x})}), 1.0});
}

Value* scaled_and_shifted(Lowering& node, Value* x, Value* scale, Value* bias) {
  x = node.emit("Mul", {x, scale});
  return bias ? node.emit("Add", {x, bias}) : x;
}

// Gives the result, the mean and the inverse standard deviation.
std::vector<Value*> layer_norm(Lowering& node, bool is_centred, size_t outputs) {
  const int64_t axis = node.integer("axis", -1);
  Value* x = node.input(0);
  Value* scale = cast(node, node.input(1), node.type());
  if (node.type() != ElementType::Double) {
    const auto op = std::make_shared<LayerNorm>(axis, epsilon_of(node), is_centred);
    return node.add_node(op, {x, scale, node.input(2)}, outputs).outputs;
  }
  const Spread spread = spread_of(node, x, axes_from(node, x, axis), is_centred);
  Value* factor = inverse_deviation(node, spread.variance);
  Value* y = scaled_and_shifted(node, node.emit("Mul", {spread.centred, factor}), scale, node.input(2));
  return {with_shape_of(node, y, x), spread.mean, factor};
}

void lower_layer_norm(Lowering& node) {
  for (const size_t output : {1, 2}) node.set_result_type(output, node.element_type("stash_type", ElementType::Float));
  node.finish(layer_norm(node, true, node.output_count()));
}

// SimplifiedLayerNormalization also has the inverse deviation to give.
void lower_rms_norm(Lowering& node) {
  const std::vector<Value*> results = layer_norm(node, false, node.wants(1) ? 3 : 1);
  node.set_result_type(0, node.stated_type(1));
  node.set_result_type(1, node.element_type("stash_type", ElementType::Float));
  node.finish({results[0], node.wants(1) ? results[2] : nullptr});
}

void finish_group_norm(Lowering& node, int64_t groups) {
  if (node.type() != ElementType::Double) return node.finish(std::make_shared<GroupNorm>(groups, epsilon_of(node)));
  Value* x = node.input(0);
  const auto rows_of = [&](Value* value) {
    return groups == 0 ? node.emit("Unsqueeze", {value, Shape{2}}) : split_axis(node, value, 1, groups);
  };
  // A parameter has an entry for each channel, or in opset 18 for each group.
  const auto parameter = [&](size_t input) {
    return align_with_axis(node, rows_of(node.emit("Unsqueeze", {node.input(input), Shape{0}})), rows_of(x), 0);
  };
  const Spread spread = spread_of(node, rows_of(x), axes_from(node, rows_of(x), 2));
  Value* y = node.emit("Mul", {spread.centred, inverse_deviation(node, spread.variance)});
  node.finish({with_shape_of(node, merge_axes(node, scaled_and_shifted(node, y, parameter(1), parameter(2)), 1), x)});
}

// Such a mean loses next to no digits when it is scaled along, which saves a subtraction.
bool is_near_zero(const Value* mean, const Value* variance) {
  return mean->constant && variance->constant &&
         std::ranges::equal(to_vector<double>(*mean->constant), to_vector<double>(*variance->constant),
                            [](double m, double v) { return m * m <= 16 * v; });
}

// Plain arithmetic, which folds into a convolution before it or fuses with whatever follows.
void lower_batch_norm(Lowering& node) {
  Value* x = node.input(0);
  const auto parameter = [&](size_t input) { return cast(node, node.input(input), node.type()); };
  const auto per_channel = [&](Value* value) { return align_with_axis(node, value, x, 1); };
  Value* mean = parameter(3);
  Value* variance = parameter(4);
  std::vector<Value*> results(1);
  if (node.opset() < 14 ? node.wants(1) : node.flag("training_mode")) {
    const Spread spread = spread_of(node, node.emit("Flatten", {move_axis(node, x, 1, 0)}), Shape{1});
    const double momentum = node.number("momentum", 0.9F);
    for (auto [running, current] : {std::pair(&mean, spread.mean), std::pair(&variance, spread.variance)}) {
      current = node.emit("Squeeze", {current, Shape{1}});
      node.set_result_type(results.size(), node.stated_type(3));
      results.push_back(
          node.emit("Add", {node.emit("Mul", {*running, momentum}), node.emit("Mul", {current, 1 - momentum})}));
      *running = current;
    }
    results.insert(results.end(), {mean, variance});
  }
  Value* deviation = node.emit("Sqrt", {node.emit("Add", {per_channel(variance), epsilon_of(node)})});
  Value* factor = node.emit("Div", {per_channel(parameter(1)), deviation});
  Value* shift = per_channel(parameter(2));
  if (is_near_zero(mean, variance)) {
    shift = node.emit("Sub", {shift, node.emit("Mul", {per_channel(mean), factor})});
  } else {
    x = node.emit("Sub", {x, per_channel(mean)});
  }
  results[0] = scaled_and_shifted(node, x, factor, shift);
  node.finish(results);
}

void lower_mean_variance_norm(Lowering& node) {
  // The experimental version has a flag in place of the axes.
  const Shape usual = node.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  const Spread spread = spread_of(node, node.input(0), node.find<Integers>("axes") ? node.list("axes") : usual);
  if (!node.flag("normalize_variance", true)) return node.finish({spread.centred});
  Value* deviation = node.emit("Add", {node.emit("Sqrt", {spread.variance}), node.number("epsilon", 1e-9F)});
  node.finish({node.emit("Div", {spread.centred, deviation})});
}

void lower_lp_norm(Lowering& node) {
  const int64_t p = node.integer("p", 2);
  check(p == 1 || p == 2, ErrorCode::InvalidGraph, "p is {}, but must be 1 or 2", p);
  Value* norm = node.emit(p == 1 ? "ReduceL1" : "ReduceL2", {node.input(0), Shape{node.integer("axis", -1)}});
  Value* divisor = node.emit("Where", {node.emit("Equal", {norm, 0.0}), node.scalar(node.type(), 1), norm});
  node.finish({node.emit("Div", {node.input(0), divisor})});
}

// The channels become the axis of an image over which an average slides.
void lower_local_response_norm(Lowering& node) {
  Value* x = node.input(0);
  const int64_t size = node.count("size");
  Value* image = flatten_pixels(node, node.emit("Mul", {x, x}));
  Value* means = node.emit(
      "AveragePool", {move_axis(node, image, 1, 2)},
      {{"kernel_shape", Integers{size}}, {"pads", Integers{(size - 1) / 2, size / 2}}, {"count_include_pad", 1}});
  means = reshape_like(node, move_axis(node, means, 2, 1), x);
  Value* base = node.emit("Add", {node.emit("Mul", {means, node.number("alpha", 1e-4F)}), node.number("bias", 1)});
  node.finish({node.emit("Div", {x, node.emit("Pow", {base, node.number("beta", 0.75F)})})});
}

constexpr OperatorEntry kEntries[] = {
    {"LayerNormalization", 2, 3, lower_layer_norm, kComputes, 3},
    {"RMSNormalization", 2, 2, lower_rms_norm},
    {"SimplifiedLayerNormalization", 2, 2, lower_rms_norm, kComputes, 2},
    {"GroupNormalization", 3, 3, [](Lowering& node) { finish_group_norm(node, node.count("num_groups")); }},
    {"InstanceNormalization", 3, 3, [](Lowering& node) { finish_group_norm(node, 0); }},
    {"BatchNormalization", 5, 5, lower_batch_norm, kComputes, 5},
    {"MeanVarianceNormalization", 1, 1, lower_mean_variance_norm},
    {"LpNormalization", 1, 1, lower_lp_norm},
    {"LRN", 1, 1, lower_local_response_norm},
};

}  // namespace

OperatorEntries normalization_operators() { return kEntries; }

}  // namespace ortolan::engine
