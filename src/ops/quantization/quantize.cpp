#include "ops/quantization/quantize.h"

#include "ops/convolution/unfold.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/linear/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"
#include "tensor/strided_loop.h"

namespace ortolan::engine {
namespace {

// 8-bit values less their zero point, as int16. Products of those cannot saturate on any instruction set.
class Centre final : public Broadcasting {
 public:
  Centre() : Broadcasting("Centre") {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kBytes);
    node.expect_same_type(1, 0);
    node.out().type = ElementType::Int16;
  }

  void infer_shapes(Inference& node) const override {
    check_broadcasts_to(node.shape(1), node.shape(0), "the zero point");
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    // Flipping the sign bit of both makes signed values unsigned, and keeps their difference.
    const uint8_t flip = node.in(0).type == ElementType::Int8 ? 0x80 : 0;
    StridedLoop(node.out(), node.inputs).run(node.team, 1, [flip](const StridedLoop::Block& block) {
      const int64_t steps[] = {block.in[0].column_stride, block.in[1].column_stride};
      for (int64_t row = 0; row < block.rows; ++row) {
        const auto* x = reinterpret_cast<const uint8_t*>(block.in[0].data) + row * block.in[0].row_stride;
        const auto* zero = reinterpret_cast<const uint8_t*>(block.in[1].data) + row * block.in[1].row_stride;
        auto* y = reinterpret_cast<int16_t*>(block.out.data) + row * block.out.row_stride;
        for (int64_t i = 0, count = block.columns; i < count; ++i)
          y[i] = static_cast<int16_t>((x[i * steps[0]] ^ flip) - (zero[i * steps[1]] ^ flip));
      }
    });
  }
};

bool is_single(const Value* parameter) { return parameter->fact.shape && product(*parameter->fact.shape) == 1; }

Value* centred(Lowering& node, Value* x, Value* zero_point) {
  if (zero_point && is_single(zero_point)) zero_point = reshape(node, zero_point, {});
  return node.add(std::make_shared<Centre>(), {x, zero_point ? zero_point : node.scalar(x->fact.type, 0)});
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
  const auto in_precision = [&](Value* x) {
    return as_float(node, kHalfFloats.contains(precision) ? cast(node, x, precision) : x);
  };
  Value* steps = in_precision(node.emit("Div", {in_precision(node.input(0)), in_precision(parameter_of(node, 1))}));
  node.finish({to_quantized(node, steps, parameter_of(node, 2), type)});
}

void lower_dequantize(Lowering& node) {
  Value* x = as_float(node, node.input(0));
  if (node.input(2)) x = node.emit("Sub", {x, parameter_of(node, 2)});
  node.set_result_type(
      0, node.element_type("output_dtype",
                           kFloats.contains(node.stated_type(1)) ? node.stated_type(1) : ElementType::Float));
  node.finish({node.emit("Mul", {x, parameter_of(node, 1)})});
}

void lower_dynamic_quantize(Lowering& node) {
  Value* x = node.input(0);
  Value* lowest = node.emit("Min", {node.emit("ReduceMin", {x}, {{"keepdims", 0}}), 0.0});
  Value* highest = node.emit("Max", {node.emit("ReduceMax", {x}, {{"keepdims", 0}}), 0.0});
  Value* scale = node.emit("Div", {node.emit("Sub", {highest, lowest}), 255.0});
  scale = node.emit("Where", {node.emit("Equal", {scale, 0.0}), node.scalar(node.type(), 1), scale});
  Value* zero_point =
      to_quantized(node, node.emit("Neg", {node.emit("Div", {lowest, scale})}), nullptr, ElementType::Uint8);
  node.finish({to_quantized(node, node.emit("Div", {x, scale}), zero_point, ElementType::Uint8), scale, zero_point});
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

Value* integer_convolution(Lowering& node, Value* x, Value* x_zero_point, Value* filter, Value* filter_zero_point) {
  return convolve_unfolded(node, centred(node, x, x_zero_point),
                           centred(node, filter, spread_over(node, filter_zero_point, filter, 0)), int16_matmul());
}

void lower_linear_conv(Lowering& node) {
  Value* sums = add_channel_bias(
      node, integer_convolution(node, node.input(0), node.input(2), node.input(3), node.input(5)), node.input(8));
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
     [](Lowering& node) {
       node.finish({integer_convolution(node, node.input(0), node.input(2), node.input(1), node.input(3))});
     }},
    {"QLinearMatMul", 8, 8, lower_linear_matmul},
    {"QLinearConv", 8, 9, lower_linear_conv},
};

}  // namespace

Value* to_quantized(Lowering& node, Value* steps, Value* zero_point, ElementType type) {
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
  return node.add(int16_matmul(), {centred(node, a, per_row(node, a_zero_point)), centred(node, b, b_zero_point)});
}

OperatorEntries quantize_operators() { return kEntries; }

}  // namespace ortolan::engine
