#include <cmath>
#include <numbers>

#include "ops/elementwise/cast.h"
#include "ops/registry.h"

// Windows and filter banks. They are computed in float64, and cast to the type that is asked for.
namespace ortolan::engine {
namespace {

// first + second * cos(x) + third * cos(2x), with x = 2 pi n / period.
void finish_cosine_window(Lowering& node, double first, double second, double third = 0) {
  Value* size = cast(node, node.input(0), ElementType::Double);
  Value* period = node.emit("Max", {node.emit("Sub", {size, node.flag("periodic", true) ? 0.0 : 1.0}), 1.0});
  Value* places =
      cast(node, node.emit("Range", {node.scalar(node.type(), 0), node.input(0), 1.0}), ElementType::Double);
  Value* cosine = node.emit("Cos", {node.emit("Div", {node.emit("Mul", {places, 2 * std::numbers::pi}), period})});
  // With cos(2x) = 2 cos(x)^2 - 1.
  Value* factor = third == 0 ? node.scalar(ElementType::Double, second)
                             : node.emit("Add", {node.emit("Mul", {cosine, 2 * third}), second});
  Value* window = node.emit("Add", {node.emit("Mul", {cosine, factor}), first - third});
  const ElementType type = node.element_type("output_datatype", ElementType::Float);
  node.set_result_type(0, type);
  // Rounding first keeps a peak of almost 1 from being truncated to 0.
  node.finish({cast(node, window, kIntegers.contains(type) ? ElementType::Float : ElementType::Double)});
}

void lower_hamming(Lowering& node) {
  if (node.opset() < 29) return finish_cosine_window(node, 25.0 / 46, -21.0 / 46);
  finish_cosine_window(node, node.number("alpha", 0.54F), -node.number("beta", 0.46F));
}

// The inputs are the number of bands, the length of the transform, the sample rate, and the lowest and highest
// frequency.
class MelWeightMatrix final : public Operator {
 public:
  MelWeightMatrix() : Operator("MelWeightMatrix") {}

  void infer_types(Inference& node) const override {
    for (size_t input = 0; input < 5; ++input) node.expect_type(input, input < 3 ? kIndexTypes : kFloats);
    node.out().type = ElementType::Double;
  }

  void infer_shapes(Inference& node) const override {
    for (size_t input = 0; input < 5; ++input) node.expect_scalar(input);
    const auto value = [&](size_t input) { return node.elements(input).value_or(Dims{Dim::unknown()})[0]; };
    node.out().shape = Dims{floor_div(value(1), 2) + 1, value(0)};
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const int64_t bands = y.shape[1];
    const double low = std::log1p(node.number(3) / 700);
    const double step = (std::log1p(node.number(4) / 700) - low) / static_cast<double>(bands + 2);
    const auto bin_of = [&](int64_t edge) {
      const double bin =
          std::floor((node.number(1) + 1) * 700 * std::expm1(low + static_cast<double>(edge) * step) / node.number(2));
      check(bin >= 0 && bin <= static_cast<double>(y.shape[0]),
            "frequencies from {} to {} do not fit a sample rate of {}", node.number(3), node.number(4), node.number(2));
      return static_cast<int64_t>(bin);
    };
    y.clear();
    for (int64_t band = 0; band < bands; ++band) {
      const int64_t left = bin_of(band), centre = bin_of(band + 1), right = bin_of(band + 2);
      for (int64_t bin = left; bin < std::min(std::max(right, centre + 1), y.shape[0]); ++bin) {
        const int64_t foot = bin < centre ? left : right;
        y.as<double>()[bin * bands + band] =
            bin == centre ? 1 : static_cast<double>(bin - foot) / static_cast<double>(centre - foot);
      }
    }
  }
};

void lower_mel_weights(Lowering& node) {
  node.set_result_type(0, node.element_type("output_datatype", ElementType::Float));
  node.finish(std::make_shared<MelWeightMatrix>());
}

constexpr OperatorEntry kEntries[] = {
    {"HannWindow", 1, 1, [](Lowering& node) { finish_cosine_window(node, 0.5, -0.5); }},
    {"HammingWindow", 1, 1, lower_hamming},
    {"BlackmanWindow", 1, 1, [](Lowering& node) { finish_cosine_window(node, 0.42, -0.5, 0.08); }},
    {"MelWeightMatrix", 5, 5, lower_mel_weights},
};

}  // namespace

OperatorEntries window_operators() { return kEntries; }

}  // namespace ortolan::engine
