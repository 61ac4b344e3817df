#include "ops/attention/heads.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/quantize.h"
#include "ops/registry.h"

// The 8-bit operators. Products are exact integers, and the rest is computed in float32 between two quantizations.
namespace ortolan::engine {
namespace {

Value* scaled_sums(Lowering& node, Value* sums, Value* a_scale, Value* b_scale) {
  return node.emit("Mul", {cast(node, sums, ElementType::Float), node.emit("Mul", {per_row(node, a_scale), b_scale})});
}

void lower_integer_to_float(Lowering& node) {
  Value* sums = integer_product(node, node.input(0), node.input(4), node.input(1), node.input(5));
  node.set_result_type(0, node.stated_type(2));
  node.finish({add_biases(node, scaled_sums(node, sums, node.input(2), node.input(3)), node.input(6))});
}

void lower_dynamic_matmul(Lowering& node) {
  const std::vector<Value*> a = node.emit_all("DynamicQuantizeLinear", {node.input(0)}, 3);
  Value* sums = integer_product(node, a[0], a[2], node.input(1), node.input(3));
  node.finish({add_biases(node, scaled_sums(node, sums, a[1], node.input(2)), node.input(4))});
}

void lower_gemm(Lowering& node) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    return node.emit("Transpose", {node.input(input)},
                     {{"perm", node.flag(transposed) ? Integers{1, 0} : Integers{0, 1}}});
  };
  Value* sums =
      add_biases(node, integer_product(node, matrix(0, "transA"), node.input(2), matrix(3, "transB"), node.input(5)),
                 node.input(6));
  Value* b_scale = node.emit("Mul", {node.input(4), node.number("alpha", 1)});
  if (node.input(7) == nullptr) return node.finish({scaled_sums(node, sums, node.input(1), b_scale)});
  Value* steps = scaled_sums(node, sums, node.input(1), node.emit("Div", {b_scale, node.input(7)}));
  node.finish({to_quantized(node, steps, node.input(8), node.input(8) ? node.stated_type(8) : node.type())});
}

// The weights are turned into floats at load, so the activations are never rounded to 8 bits.
void lower_dynamic_lstm(Lowering& node) {
  const auto weights = [&](size_t input, size_t scale) {
    check(node.input(scale) && node.input(scale + 1), ErrorCode::InvalidGraph,
          "the weights need a scale and a zero point");
    const auto per_direction = [&](size_t i) {
      return align_with_axis(node, cast(node, node.input(i), ElementType::Float), node.input(input), 0);
    };
    Value* codes = cast(node, move_axis(node, node.input(input), 1, 2), ElementType::Float);
    return node.emit("Mul", {node.emit("Sub", {codes, per_direction(scale + 1)}), per_direction(scale)});
  };
  node.finish(node.emit_all("LSTM",
                            {node.input(0), weights(1, 8), weights(2, 10), node.input(3), node.input(4), node.input(5),
                             node.input(6), node.input(7)},
                            node.output_count(), node.attributes()));
}

void lower_matmul16(Lowering& node) {
  const ElementType type = node.type() == ElementType::Uint16 && node.stated_type(1) == ElementType::Uint16
                               ? ElementType::Uint32
                               : ElementType::Int32;
  node.finish({node.emit("MatMul", {cast(node, node.input(0), type), cast(node, node.input(1), type)})});
}

// The input that is followed by its scale and zero point.
Value* real(Lowering& node, size_t input) {
  return node.emit("DequantizeLinear", {node.input(input), node.input(input + 1), node.input(input + 2)});
}

void finish_quantized(Lowering& node, Value* y, size_t scale, ElementType type) {
  node.finish({node.emit("QuantizeLinear", {y, node.input(scale), node.input(scale + 1)},
                         {{"output_dtype", static_cast<int64_t>(type)}})});
}

// Runs `compute` on images with their channels first.
Value* on_images(Lowering& node, Value* x, bool is_channels_last, FunctionRef<Value*(Value*)> compute) {
  return is_channels_last ? move_axis(node, compute(move_axis(node, x, -1, 1)), 1, -1) : compute(x);
}

std::string_view standard_name(const Lowering& node) {
  return node.op_type().substr(std::string_view("QLinear").size());
}

void lower_unary(Lowering& node) {
  Value* y = on_images(node, real(node, 0), node.flag("channels_last"),
                       [&](Value* x) { return node.emit(standard_name(node), {x}, node.attributes()); });
  finish_quantized(node, y, 3, node.type());
}

void lower_binary(Lowering& node) {
  finish_quantized(node, node.emit(standard_name(node), {real(node, 0), real(node, 3)}), 6, node.type());
}

void lower_softmax(Lowering& node) {
  const Attributes axis = {{"axis", node.integer("axis", -1)}};
  Value* x = real(node, 0);
  Value* y = node.get<int64_t>("opset") >= 13
                 ? node.emit("Softmax", {x}, axis)
                 : reshape_like(node, node.emit("Softmax", {node.emit("Flatten", {x}, axis)}), x);
  finish_quantized(node, y, 3, node.type());
}

void lower_concat(Lowering& node) {
  Arguments parts;
  for (size_t input = 2; input < node.inputs().size(); input += 3) parts.emplace_back(real(node, input));
  finish_quantized(node, node.emit("Concat", parts, node.attributes()), 0, node.stated_type(1));
}

void lower_conv(Lowering& node) {
  node.finish({on_images(node, node.input(0), node.flag("channels_last"), [&](Value* x) {
    Arguments inputs(node.inputs().begin(), node.inputs().end());
    inputs[0] = x;
    return node.emit("QLinearConv", inputs, node.attributes());
  })});
}

void lower_max_pool(Lowering& node) {
  node.finish(
      {on_images(node, node.input(0), true, [&](Value* x) { return node.emit("MaxPool", {x}, node.attributes()); })});
}

constexpr OperatorEntry kEntries[] = {
    {"MatMulIntegerToFloat", 4, 7, lower_integer_to_float},
    {"DynamicQuantizeMatMul", 3, 5, lower_dynamic_matmul},
    {"DynamicQuantizeLSTM", 3, 12, lower_dynamic_lstm, kComputes, 3},
    {"MatMulInteger16", 2, 2, lower_matmul16},
    {"QGemm", 6, 9, lower_gemm},
    {"QLinearAdd", 2, 8, lower_binary},
    {"QLinearMul", 2, 8, lower_binary},
    {"QLinearAveragePool", 2, 5, lower_unary},
    {"QLinearGlobalAveragePool", 2, 5, lower_unary},
    {"QLinearLeakyRelu", 2, 5, lower_unary},
    {"QLinearSigmoid", 2, 5, lower_unary},
    {"QLinearSoftmax", 2, 5, lower_softmax},
    {"QLinearConcat", 5, kAny, lower_concat},
    {"QLinearConv", 8, 9, lower_conv},
    {"QLinearWhere", 9, 9,
     [](Lowering& node) {
       finish_quantized(node, node.emit("Where", {node.input(0), real(node, 1), real(node, 4)}), 7,
                        node.stated_type(1));
     }},
    {"NhwcMaxPool", 1, 1, lower_max_pool},
};

}  // namespace

OperatorEntries microsoft_quantized_operators() { return kEntries; }

}  // namespace ortolan::engine
