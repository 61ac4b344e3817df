#include "ops/quantization/quantize.h"

#include "ops/convolution/unfold.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/quantization/conversions.h"
#include "ops/quantization/integer_contraction.h"
#include "ops/registry.h"

namespace ortolan::engine {
namespace {

bool is_single(const Value* parameter) { return parameter->fact.shape && product(*parameter->fact.shape) == 1; }

bool has_one_byte_code(const Value* zero_point, ElementType type) {
  return kBytes.contains(type) && (zero_point == nullptr || (is_single(zero_point) && zero_point->fact.type == type));
}

Value* as_float(Lowering& node, Value* x) { return cast(node, x, ElementType::Float); }

// Makes a scale or zero point broadcast to x, whether it is for the whole tensor, for each place along an axis, or for
// blocks.
Value* spread_over(Lowering& node, Value* parameter, Value* x, int64_t axis) {
  if (parameter == nullptr) return nullptr;
  if (is_single(parameter)) return reshape(node, parameter, {});
  if (const int64_t block = node.integer("block_size", 0); block > 0) {
    parameter = reshape_by(node, "PerBlock", {parameter, x}, [axis, block](Inference& shapes) {
      Dims blocks = shapes.shape(1);
      Dim& length = blocks[checked_axis(axis, blocks.size())];
      length = ceil_div(length, block);
      check(std::ranges::equal(blocks, shapes.shape(0), std::not_fn(differ)),
            "blocks of {} in the shape {} need parameters of the shape {}, but they have {}", block, shapes.shape(1),
            blocks, shapes.shape(0));
      return blocks;
    });
    Value* places = node.emit("Range", {node.scalar(ElementType::Int64, 0), size_of(node, x, axis), 1.0});
    return node.emit("Gather", {parameter, node.emit("Div", {places, Shape{block}})}, {{"axis", axis}});
  }
  return reshape_by(node, "PerAxis", {parameter, x}, [axis](Inference& shapes) {
    shapes.expect_rank(0, 0, 1);
    const Dims& whole = shapes.shape(1);
    const Dim count = product(shapes.shape(0));
    Dims shape(whole.size(), 1);
    // With one entry the axis means nothing, and may be out of range.
    if (count != 1 && (count.is_constant() || (axis >= -std::ssize(whole) && axis < std::ssize(whole))))
      shape[checked_axis(axis, whole.size())] = count;
    check_broadcasts_to(shape, whole, "the scale or zero point");
    return shape;
  });
}

Value* parameter_of(Lowering& node, size_t input) {
  return node.input(input)
             ? spread_over(node, as_float(node, node.input(input)), node.input(0), node.integer("axis", 1))
             : nullptr;
}

void lower_quantize(Lowering& node) {
  const ElementType type = node.element_type("output_dtype", node.input(2) ? node.stated_type(2) : ElementType::Uint8);
  const ElementType precision = node.element_type("precision", node.stated_type(1));
  if (!kHalfFloats.contains(precision) && is_single(node.input(1)) && has_one_byte_code(node.input(2), type)) {
    return node.finish(std::make_shared<Quantize>(type),
                       {as_float(node, node.input(0)), as_float(node, node.input(1)), node.input(2)});
  }
  const auto in_precision = [&](Value* x) {
    return as_float(node, kHalfFloats.contains(precision) ? cast(node, x, precision) : x);
  };
  Value* steps = in_precision(node.emit("Div", {in_precision(node.input(0)), in_precision(parameter_of(node, 1))}));
  node.finish({to_quantized(node, steps, parameter_of(node, 2), type)});
}

void lower_dequantize(Lowering& node) {
  node.set_result_type(
      0, node.element_type("output_dtype",
                           kFloats.contains(node.stated_type(1)) ? node.stated_type(1) : ElementType::Float));
  Value* scale = parameter_of(node, 1);
  Value* zero_point = node.input(2) ? parameter_of(node, 2) : node.scalar(ElementType::Float, 0);
  if (kBytes.contains(node.type()))
    return node.finish(std::make_shared<Dequantize>(), {node.input(0), scale, zero_point});
  Value* x = as_float(node, node.input(0));
  node.finish({node.emit("Mul", {node.input(2) ? node.emit("Sub", {x, zero_point}) : x, scale})});
}

void lower_dynamic_quantize(Lowering& node) {
  node.finish(node.add_node(dynamic_quantize(), node.inputs(), 3).outputs);
}

// The inputs are a, b and y, each followed by its scale and zero point.
void lower_linear_matmul(Lowering& node) {
  const auto less_zero_point = [&](Value* x, Value* zero_point) {
    return node.emit("Sub", {as_float(node, x), as_float(node, zero_point)});
  };
  Value* sums = kBytes.contains(node.type()) && kBytes.contains(node.stated_type(3))
                    ? as_float(node, integer_product(node, node.input(0), node.input(2), node.input(3), node.input(5)))
                    : node.emit("MatMul", {less_zero_point(node.input(0), per_row(node, node.input(2))),
                                           less_zero_point(node.input(3), node.input(5))});
  const auto scale = [&](size_t input) {
    return is_single(node.input(input)) ? reshape(node, node.input(input), {}) : node.input(input);
  };
  Value* factor = node.emit("Div", {node.emit("Mul", {per_row(node, scale(1)), scale(4)}), per_row(node, scale(6))});
  node.finish(
      {to_quantized(node, node.emit("Mul", {sums, factor}), per_row(node, node.input(7)), node.stated_type(7))});
}

Value* add_integer_node(Lowering& node, OperatorPtr op, std::vector<Value*> operands_and_zero_points) {
  operands_and_zero_points.resize(IntegerContraction::kInputCount);
  return node.add(std::move(op), std::move(operands_and_zero_points));
}

Value* convolve(Lowering& node, Value* x, Value* x_zero_point, Value* filter, Value* filter_zero_point) {
  return add_integer_node(node, integer_convolution(WindowAttributes(node), node.count("group", 1)),
                          {x, filter, x_zero_point, filter_zero_point});
}

void lower_linear_conv(Lowering& node) {
  Value* sums =
      add_channel_bias(node, convolve(node, node.input(0), node.input(2), node.input(3), node.input(5)), node.input(8));
  Value* factor = node.emit("Div", {node.emit("Mul", {node.input(1), node.input(4)}), node.input(6)});
  Value* steps = node.emit("Mul", {as_float(node, sums), spread_over(node, factor, sums, 1)});
  node.finish({to_quantized(node, steps, node.input(7), node.stated_type(7))});
}

constexpr OperatorEntry kEntries[] = {
    {"QuantizeLinear", 2, 3, lower_quantize},
    {"DequantizeLinear", 2, 3, lower_dequantize},
    {"DynamicQuantizeLinear", 1, 1, lower_dynamic_quantize, kComputes, 3},
    {"MatMulInteger", 2, 4,
     [](Lowering& node) {
       node.finish({integer_product(node, node.input(0), node.input(2), node.input(1), node.input(3))});
     }},
    {"ConvInteger", 2, 4,
     [](Lowering& node) { node.finish({convolve(node, node.input(0), node.input(2), node.input(1), node.input(3))}); }},
    {"QLinearMatMul", 8, 8, lower_linear_matmul},
    {"QLinearConv", 8, 9, lower_linear_conv},
};

}  // namespace

Value* to_quantized(Lowering& node, Value* steps, Value* zero_point, ElementType type) {
  if (steps->fact.type == ElementType::Float && has_one_byte_code(zero_point, type))
    return node.add(std::make_shared<Quantize>(type), {steps, node.scalar(ElementType::Float, 1), zero_point});
  const bool is_integer = !kSmallFloats.contains(type);
  check(element_size(type) <= 2 && (kIntegers | kSmallIntegers | kSmallFloats).contains(type), ErrorCode::InvalidGraph,
        "there is no quantization to {}", type);
  if (is_integer) steps = node.emit("Round", {steps});
  if (zero_point) steps = node.emit("Add", {steps, as_float(node, zero_point)});
  if (is_integer) steps = node.emit("Clip", {steps, value_range(type).lowest, value_range(type).highest});
  return node.emit("Cast", {steps}, {{"to", static_cast<int64_t>(type)}, {"saturate", node.integer("saturate", 1)}});
}

Value* per_row(Lowering& node, Value* parameter) {
  if (parameter == nullptr) return nullptr;
  if (is_single(parameter)) return reshape(node, parameter, {});
  return reshape_by(node, "PerRow", {parameter}, [](Inference& shapes) {
    return shapes.in(0).rank() == 1 ? Dims{shapes.shape(0)[0], 1} : shapes.shape(0);
  });
}

Value* integer_product(Lowering& node, Value* a, Value* a_zero_point, Value* b, Value* b_zero_point) {
  const bool is_per_column =
      !b_zero_point || is_single(b_zero_point) || (b_zero_point->fact.shape && b_zero_point->fact.rank() == 1);
  if (is_per_column && (!a_zero_point || is_single(a_zero_point)))
    return add_integer_node(node, integer_matmul(), {a, b, a_zero_point, b_zero_point});
  const auto centred = [&](Value* x, Value* zero_point) {
    check(kBytes.contains(x->fact.type), ErrorCode::InvalidGraph, "an operand is {}, but must be one of {}",
          x->fact.type, kBytes);
    Value* wide = cast(node, x, ElementType::Int32);
    return zero_point ? with_shape_of(node, node.emit("Sub", {wide, cast(node, zero_point, ElementType::Int32)}), x)
                      : wide;
  };
  return node.emit("MatMul", {centred(a, per_row(node, a_zero_point)), centred(b, b_zero_point)});
}

OperatorEntries quantize_operators() { return kEntries; }

}  // namespace ortolan::engine
