#include "ops/elementwise/elementwise.h"

#include <cfloat>
#include <cmath>

#include "kernels/kernels.h"
#include "ops/elementwise/fused.h"
#include "ops/elementwise/runs.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "ops/text/strings.h"
#include "tensor/strided_loop.h"

namespace ortolan::engine {
namespace {

// A dimension counts as an int32 only where it is known not to wrap.
Dim fit(const Dim& value, ElementType type, Assumptions& assumptions) {
  if (type != ElementType::Int32) return value;
  if (value.is_constant()) return static_cast<int32_t>(value.value());
  return assumptions.at_least(INT32_MAX - value, 0) && assumptions.at_least(value, INT32_MIN) ? value : Dim::unknown();
}

Instruction instruction_for(const Elementwise& op) {
  return {.opcode = *op.function.opcode,
          .b = static_cast<uint8_t>(op.function.arity - 1),
          .p = op.parameters.p,
          .q = op.parameters.q};
}

}  // namespace

void Broadcasting::infer_shapes(Inference& node) const {
  Dims shape = node.shape(0);
  for (size_t i = 1; i < node.inputs.size(); ++i) shape = broadcast(shape, node.shape(i), node.assumptions);
  Fact& result = node.out();
  result.shape = std::move(shape);
  if (!result.can_have_elements()) return;
  const auto count = static_cast<size_t>(product(*result.shape).value());
  const auto lines_up = [&](const Fact* input) {
    return input->elements && (input->elements->size() == 1 || input->elements->size() == count);
  };
  if (!std::ranges::all_of(node.inputs, lines_up)) return;
  Dims arguments;
  result.elements.emplace();
  for (size_t i = 0; i < count; ++i) {
    arguments.clear();
    for (const Fact* input : node.inputs) arguments.push_back((*input->elements)[i % input->elements->size()]);
    result.elements->push_back(fit(element(arguments, node), result.type, node.assumptions));
  }
}

void Broadcasting::arrange(Arrangement& node) const {
  follow_memory_order(node.out(), node.inputs);
  for (size_t input = 0; input < node.inputs.size(); ++input) node.overwritable.push_back(input);
}

void Elementwise::infer_types(Inference& node) const {
  for (size_t input = 0; input < node.inputs.size(); ++input) node.expect_type(input, function.types);
  if (function.name != "Pow") node.expect_same_type(1, 0);
  node.out().type = function.is_predicate ? ElementType::Bool : node.in(0).type;
}

Dim Elementwise::element(const Dims& arguments, Inference& node) const {
  const Dim& a = arguments.front();
  const Dim& b = arguments.back();
  if (!a.is_constant() || !b.is_constant() || !function.has_integer_loops())
    return function.symbolic ? function.symbolic(a, b, node.assumptions) : Dim::unknown();
  const int64_t x = a.value();
  const int64_t y = b.value();
  int64_t result = 0;
  std::get<Function::Loop<int64_t>>(function.loops)(&x, &y, 1, parameters, &result);
  return result;
}

void Elementwise::run(Execution& node) const {
  if (function.opcode && node.in(0).type == ElementType::Float) {
    const Instruction instruction = instruction_for(*this);
    return run_vector_program({&instruction, 1}, node);
  }
  if (const Function::DirectLoop loop = function.direct_loop(node.in(0).type);
      loop && node.in(0).type == node.inputs.back()->type) {
    return map_runs(node,
                    function.name == "Pow"                                  ? 30
                    : function.has_integer_loops() || function.is_predicate ? 0.7
                                                                            : 4,
                    [&, last = node.inputs.size() - 1](const std::byte* const* in, int64_t count, std::byte* out) {
                      loop(in[0], in[last], count, parameters, out);
                    });
  }
  const ElementType last = function.has_integer_loops() ? node.inputs.back()->type : ElementType::Double;
  with_wide_type(kFloats.contains(last) ? last : node.in(0).type, [&]<class Wide>(Wide) {
    const auto loop = std::get<Function::Loop<Wide>>(function.loops);
    map_widened<Wide>(
        node, [&](const Wide* a, const Wide* b, int64_t count, Wide* out) { loop(a, b, count, parameters, out); });
  });
}

Value* apply(Builder& builder, std::string_view function, std::vector<Value*> inputs, Parameters parameters) {
  return builder.add(std::make_shared<Elementwise>(function_named(function), parameters), std::move(inputs));
}

std::optional<Instruction> instruction_of(const Node& node) {
  const auto* op = node.as<Elementwise>();
  if (op == nullptr || !op->function.opcode || node.inputs[0]->fact.type != ElementType::Float) return std::nullopt;
  return instruction_for(*op);
}

namespace {

void finish_with(Lowering& node, std::string_view function, Parameters parameters = {}) {
  std::vector<Value*> inputs = node.inputs();
  // Before opset 7, the second input could line up with any axis of the first.
  if (node.opset() < 7 && node.flag("broadcast") && node.find<int64_t>("axis") && inputs.size() == 2) {
    inputs[1] = align_with_axis(node, inputs[1], inputs[0], node.get<int64_t>("axis"));
  }
  node.finish({apply(node, function, std::move(inputs), parameters)});
}

void lower_plain(Lowering& node) { finish_with(node, node.op_type()); }

Value* fold_inputs(Lowering& node, std::string_view function) {
  Value* result = node.input(0);
  for (size_t i = 1; i < node.inputs().size(); ++i) result = apply(node, function, {result, node.input(i)});
  return result;
}

void lower_mean(Lowering& node) {
  node.finish({apply(node, "Div",
                     {fold_inputs(node, "Add"), node.scalar(node.type(), static_cast<double>(node.inputs().size()))})});
}

void finish_clip(Lowering& node, Value* low, Value* high) {
  const auto constant = [](const Value* bound, double otherwise) {
    return bound == nullptr ? otherwise : bound->fact.type == ElementType::Float ? bound->scalar().value_or(NAN) : NAN;
  };
  const Parameters bounds = {static_cast<float>(constant(low, -kInfinity)),
                             static_cast<float>(constant(high, kInfinity))};
  Value* x = node.input(0);
  if (node.type() == ElementType::Float && !std::isnan(bounds.p) && !std::isnan(bounds.q))
    return node.finish({apply(node, "Clamp", {x}, bounds)});
  // Exporters also write bounds of shape [1], which must not add an axis to a scalar.
  if (low) low = reshape(node, low, {});
  if (high) high = reshape(node, high, {});
  if (low && high && (kIndexTypes | TypeSet{ElementType::Double}).contains(node.type()))
    return node.finish(clip(), {x, low, high});
  if (low) x = apply(node, "Max", {x, low});
  if (high) x = apply(node, "Min", {x, high});
  node.finish({x});
}

void lower_clip(Lowering& node) {
  if (node.opset() >= 11) return finish_clip(node, node.input(1), node.input(2));
  finish_clip(node, node.scalar(node.type(), node.number("min", -FLT_MAX)),
              node.scalar(node.type(), node.number("max", FLT_MAX)));
}

void lower_prelu(Lowering& node) {
  Value* slope = node.input(1);
  // Before opset 7, a vector of slopes meant one for each channel.
  const auto rank = [&](size_t i) { return node.input(i)->fact.shape ? node.input(i)->fact.rank() : 0; };
  if (node.opset() < 7 && rank(1) == 1 && rank(0) > 2) slope = align_with_axis(node, slope, node.input(0), 1);
  node.finish({apply(node, "PRelu", {node.input(0), slope})});
}

void lower_selu(Lowering& node) {
  Value* elu = apply(node, "Elu", node.inputs(), {node.number("alpha", 1.67326319F), 1});
  node.finish({apply(node, "Mul", {elu, node.scalar(node.type(), node.number("gamma", 1.05070102F))})});
}

void lower_celu(Lowering& node) {
  const float alpha = node.number("alpha", 1);
  node.finish({node.emit("Mul", {node.emit("Elu", {node.emit("Div", {node.input(0), alpha})}), alpha})});
}

Value* swish(Lowering& node) {
  Value* x = node.input(0);
  const float alpha = node.number("alpha", 1);
  return alpha == 1 ? apply(node, "Silu", {x})
                    : node.emit("Mul", {x, node.emit("Sigmoid", {node.emit("Mul", {x, alpha})})});
}

void finish_gated(Lowering& node, Value* gate) {
  node.finish({node.emit("Mul", {gate, with_shape_of(node, node.input(1), gate)})});
}

void lower_equal(Lowering& node) {
  node.type() == ElementType::String ? node.finish(equal_strings()) : lower_plain(node);
}

void lower_bit_shift(Lowering& node) {
  node.get<std::string>("direction");
  finish_with(node, node.choice("direction", {"LEFT", "RIGHT"}) == 0 ? "ShiftLeft" : "ShiftRight");
}

void lower_is_inf(Lowering& node) {
  finish_with(node, "IsInf",
              {node.flag("detect_negative", true) ? 1.0F : 0, node.flag("detect_positive", true) ? 1.0F : 0});
}

void lower_softsign(Lowering& node) {
  Value* x = node.input(0);
  node.finish({node.emit("Div", {x, node.emit("Add", {node.emit("Abs", {x}), 1.0})})});
}

void lower_mish(Lowering& node) {
  node.finish({apply(node, "Mul", {node.input(0), apply(node, "Tanh", {apply(node, "Softplus", node.inputs())})})});
}

constexpr OperatorEntry kEntries[] = {
    {"Add", 2, 2, lower_plain},
    {"Sub", 2, 2, lower_plain},
    {"Mul", 2, 2, lower_plain},
    {"Div", 2, 2, lower_plain},
    {"Pow", 2, 2, lower_plain},
    {"Equal", 2, 2, lower_equal, kExact},
    {"Less", 2, 2, lower_plain, kExact},
    {"Greater", 2, 2, lower_plain, kExact},
    {"LessOrEqual", 2, 2, lower_plain, kExact},
    {"GreaterOrEqual", 2, 2, lower_plain, kExact},
    {"And", 2, 2, lower_plain},
    {"Or", 2, 2, lower_plain},
    {"Xor", 2, 2, lower_plain},
    {"Not", 1, 1, lower_plain},
    {"Neg", 1, 1, lower_plain},
    {"Abs", 1, 1, lower_plain},
    {"Sign", 1, 1, lower_plain},
    {"Floor", 1, 1, lower_plain},
    {"Ceil", 1, 1, lower_plain},
    {"Round", 1, 1, lower_plain},
    {"Sqrt", 1, 1, lower_plain},
    {"Reciprocal", 1, 1, lower_plain},
    {"Exp", 1, 1, lower_plain},
    {"Log", 1, 1, lower_plain},
    {"Erf", 1, 1, lower_plain},
    {"Tanh", 1, 1, lower_plain},
    {"Sin", 1, 1, lower_plain},
    {"Cos", 1, 1, lower_plain},
    {"Sigmoid", 1, 1, lower_plain},
    {"Softplus", 1, 1, lower_plain},
    {"Tan", 1, 1, lower_plain},
    {"Asin", 1, 1, lower_plain},
    {"Acos", 1, 1, lower_plain},
    {"Atan", 1, 1, lower_plain},
    {"Sinh", 1, 1, lower_plain},
    {"Cosh", 1, 1, lower_plain},
    {"Asinh", 1, 1, lower_plain},
    {"Acosh", 1, 1, lower_plain},
    {"Atanh", 1, 1, lower_plain},
    {"Expm1", 1, 1, lower_plain},
    {"Log1p", 1, 1, lower_plain},
    {"BitwiseNot", 1, 1, lower_plain},
    {"IsNaN", 1, 1, lower_plain},
    {"BitwiseAnd", 2, 2, lower_plain},
    {"BitwiseOr", 2, 2, lower_plain},
    {"BitwiseXor", 2, 2, lower_plain},
    {"BitShift", 2, 2, lower_bit_shift},
    {"IsInf", 1, 1, lower_is_inf, kExact},
    {"Celu", 1, 1, lower_celu},
    {"Softsign", 1, 1, lower_softsign},
    {"ThresholdedRelu", 1, 1, [](Lowering& node) { finish_with(node, "ThresholdedRelu", {node.number("alpha", 1)}); }},
    {"Shrink", 1, 1,
     [](Lowering& node) { finish_with(node, "Shrink", {node.number("lambd", 0.5F), node.number("bias", 0)}); }},
    {"Swish", 1, 1, [](Lowering& node) { node.finish({swish(node)}); }},
    {"SwiGLU", 2, 2, [](Lowering& node) { finish_gated(node, swish(node)); }},
    {"GeGLU", 2, 2, [](Lowering& node) { finish_gated(node, node.emit("Gelu", {node.input(0)}, node.attributes())); }},
    {"Mod", 2, 2, [](Lowering& node) { finish_with(node, node.flag("fmod") ? "Fmod" : "Mod"); }},
    {"Min", 1, kAny, [](Lowering& node) { node.finish({fold_inputs(node, "Min")}); }},
    {"Max", 1, kAny, [](Lowering& node) { node.finish({fold_inputs(node, "Max")}); }},
    {"Sum", 1, kAny, [](Lowering& node) { node.finish({fold_inputs(node, "Add")}); }},
    {"Mean", 1, kAny, lower_mean},
    {"Clip", 1, 3, lower_clip},
    {"Relu", 1, 1, [](Lowering& node) { finish_clip(node, node.scalar(node.type(), 0), nullptr); }},
    {"PRelu", 2, 2, lower_prelu},
    {"LeakyRelu", 1, 1, [](Lowering& node) { finish_with(node, "LeakyRelu", {node.number("alpha", 0.01F)}); }},
    {"Elu", 1, 1, [](Lowering& node) { finish_with(node, "Elu", {node.number("alpha", 1), 1}); }},
    {"Selu", 1, 1, lower_selu},
    {"HardSigmoid", 1, 1,
     [](Lowering& node) { finish_with(node, "HardSigmoid", {node.number("alpha", 0.2F), node.number("beta", 0.5F)}); }},
    {"HardSwish", 1, 1, [](Lowering& node) { finish_with(node, "HardSwish", {1.0F / 6, 0.5F}); }},
    {"Gelu", 1, 1,
     [](Lowering& node) {
       finish_with(node, node.choice("approximate", {"none", "tanh"}) == 0 ? "Gelu" : "GeluTanh");
     }},
    {"Mish", 1, 1, lower_mish},
};

}  // namespace

OperatorEntries elementwise_operators() { return kEntries; }

}  // namespace ortolan::engine
