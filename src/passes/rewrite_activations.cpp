#include <cmath>
#include <numbers>

#include "ops/elementwise/elementwise.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace ortolan::engine {
namespace {

Parameters parameters_of(const Value* value) { return produced_by<Elementwise>(value)->parameters; }

// Exporters write squares and roots as Pow, which has no kernel.
Value* expand_power(Value* x, std::optional<double> exponent, Builder& builder) {
  if (exponent == 1) return x;
  if (exponent == 0.5) return apply(builder, "HalfPower", {x});
  if (exponent == -0.5) return apply(builder, "Reciprocal", {apply(builder, "HalfPower", {x})});
  if (exponent == -1) return apply(builder, "Reciprocal", {x});
  if (exponent != 2 && exponent != 3 && exponent != 4) return nullptr;
  Value* square = apply(builder, "Mul", {x, x});
  return exponent == 2 ? square : apply(builder, "Mul", {square, exponent == 3 ? x : square});
}

}  // namespace

void rewrite_activations(Graph& graph) {
  const Pattern x;
  const auto becomes = [&](std::string_view function) {
    return [&x, function](const Match& m, Builder& b) { return apply(b, function, {m[x]}); };
  };

  rewrite(graph, 0.5 * x * (op("Erf", {x * (1 / std::numbers::sqrt2)}) + 1), becomes("Gelu"));

  const double slope = std::sqrt(2 / std::numbers::pi);
  const Pattern cubic = either({slope * (x + 0.044715 * x * x * x), slope * x * (0.044715 * x * x + 1)});
  rewrite(graph, 0.5 * x * (op("Tanh", {cubic}) + 1), becomes("GeluTanh"));

  rewrite(graph, x * op("Sigmoid", {x}), becomes("Silu"));

  const Pattern gate = op("HardSigmoid", {x});
  rewrite(graph, x * gate,
          [&](const Match& m, Builder& b) { return apply(b, "HardSwish", {m[x]}, parameters_of(m[gate])); });

  const Pattern relu6 = op("Clamp", {x + 3});
  rewrite(graph, x * relu6 * (1.0 / 6), [&](const Match& m, Builder& b) {
    return parameters_of(m[relu6]).p == 0 && parameters_of(m[relu6]).q == 6
               ? apply(b, "HardSwish", {m[x]}, {1.0F / 6, 0.5F})
               : nullptr;
  });

  const Pattern exponent;
  rewrite(graph, op("Pow", {x, exponent}),
          [&](const Match& m, Builder& b) { return expand_power(m[x], m[exponent]->scalar(), b); });
}

}  // namespace ortolan::engine
