#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/widen.h"

// Operators that ONNX dropped from the default domain, and that ONNX Runtime still runs for old models.
namespace ortolan::engine {
namespace {

Value* times_plus(Lowering& node, Value* x, double factor, const Argument& offset) {
  return node.emit("Add", {node.emit("Mul", {x, factor}), offset});
}

template <const char* kFunction>
void lower_scaled(Lowering& node) {
  node.finish({node.emit("Mul", {node.emit(kFunction, {node.emit("Mul", {node.input(0), node.get<float>("beta")})}),
                                 node.get<float>("alpha")})});
}

void lower_image_scaler(Lowering& node) {
  Value* bias =
      node.emit("CastLike", {node.graph.constant(float_tensor(node.get<std::vector<float>>("bias"))), node.input(0)});
  node.finish({times_plus(node, node.input(0), node.number("scale", 1), reshape(node, bias, {-1, 1, 1}))});
}

void lower_crop(Lowering& node) {
  const Shape border = node.list("border");
  const Shape size = node.list("scale");
  check(border.size() == 4 && (size.empty() || size.size() == 2) && std::ranges::min(border) >= 0,
        ErrorCode::InvalidGraph, "border is {} and scale is {}, but they must have 4 and 2 sizes", border, size);
  Value* y =
      node.emit("Pad", {node.input(0),
                        Shape{-border[1], -border[0], size.empty() ? -border[3] : 0, size.empty() ? -border[2] : 0},
                        nullptr, Shape{2, 3}});
  node.finish({size.empty() ? y : node.emit("Slice", {y, Shape{0, 0}, size, Shape{2, 3}})});
}

constexpr char kTanh[] = "Tanh";
constexpr char kSoftplus[] = "Softplus";

constexpr OperatorEntry kEntries[] = {
    {"Affine", 1, 1,
     [](Lowering& node) {
       node.finish({times_plus(node, node.input(0), node.number("alpha", 1), node.number("beta", 0))});
     }},
    {"Scale", 1, 1, [](Lowering& node) { node.finish({node.emit("Mul", {node.input(0), node.number("scale", 1)})}); }},
    {"ScaledTanh", 1, 1, lower_scaled<kTanh>},
    {"ParametricSoftplus", 1, 1, lower_scaled<kSoftplus>},
    {"ImageScaler", 1, 1, lower_image_scaler},
    {"Crop", 1, 1, lower_crop, kMoves},
    {"DynamicSlice", 3, 4,
     [](Lowering& node) { node.finish({node.emit("Slice", {node.inputs().begin(), node.inputs().end()})}); }, kMoves},
    {"MemcpyFromHost", 1, 1, [](Lowering& node) { node.finish(node.inputs()); }, kAnyValue},
    {"MemcpyToHost", 1, 1, [](Lowering& node) { node.finish(node.inputs()); }, kAnyValue},
};

}  // namespace

OperatorEntries experimental_operators() { return kEntries; }

}  // namespace ortolan::engine
