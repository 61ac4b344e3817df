#include <cmath>

#include "ops/elementwise/cast.h"
#include "ops/ml/scores.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"
#include "ops/text/lookup.h"
#include "tensor/strings.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

Value* as_floats(Lowering& node, Value* x) {
  return cast(node, x, x->fact.type == ElementType::Double ? ElementType::Double : ElementType::Float);
}

// A vector is one row.
Value* as_rows(Lowering& node, Value* x) {
  return reshape_by(node, "Rows", {x}, [](Inference& shapes) {
    const Dims& shape = shapes.shape(0);
    return shape.size() < 2 ? Dims{1, product(shape)} : Dims{shape[0], product(shape, 1)};
  });
}

void lower_array_features(Lowering& node) {
  Value* x = reshape_by(node, "AtLeastOneRow", {node.input(0)}, [](Inference& shapes) {
    return shapes.in(0).rank() == 1 ? Dims{1, shapes.shape(0)[0]} : shapes.shape(0);
  });
  Value* indices =
      reshape_by(node, "List", {node.input(1)}, [](Inference& shapes) { return Dims{product(shapes.shape(0))}; });
  node.finish({node.emit("Gather", {x, indices}, {{"axis", -1}})});
}

void lower_binarizer(Lowering& node) {
  node.finish(
      {cast(node, node.emit("Greater", {as_floats(node, node.input(0)), node.number("threshold", 0)}), node.type())});
}

void lower_feature_vectorizer(Lowering& node) {
  const Shape widths = node.list("inputdimensions");
  check(widths.size() == node.inputs().size(), ErrorCode::InvalidGraph,
        "inputdimensions is {}, but there are {} inputs", widths, node.inputs().size());
  Arguments parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    Value* rows = as_rows(node, cast(node, node.input(i), ElementType::Float));
    Value* missing = node.emit("Sub", {Shape{widths[i]}, size_of(node, rows, 1)});
    parts.emplace_back(node.emit("Pad", {rows, node.emit("Concat", {Shape{0, 0, 0}, missing}, {{"axis", 0}})}));
  }
  node.finish({node.emit("Concat", parts, {{"axis", 1}})});
}

void lower_imputer(Lowering& node) {
  Value* x = node.input(0);
  const float replaced = node.number("replaced_value_float", 0);
  Value* is_missing =
      !kFloats.contains(node.type())
          ? node.emit("Equal", {cast(node, x, ElementType::Int64), Shape{node.integer("replaced_value_int64", 0)}})
      : std::isnan(replaced) ? node.emit("IsNaN", {x})
                             : node.emit("Equal", {x, replaced});
  Value* values = cast(
      node, node.graph.constant(list_attribute(node, {"imputed_value_floats", "imputed_value_int64s"})), node.type());
  node.finish({node.emit("Where", {is_missing, values, x})});
}

void lower_normalizer(Lowering& node) {
  Value* x = as_floats(node, node.input(0));
  Value* norm = node.emit(std::array{"ReduceMax", "ReduceL1", "ReduceL2"}[node.choice("norm", {"MAX", "L1", "L2"})],
                          {x, Shape{-1}});
  Value* divisor = node.emit("Where", {node.emit("Equal", {norm, 0.0}), node.scalar(x->fact.type, 1), norm});
  node.finish({cast(node, node.emit("Div", {x, divisor}), ElementType::Float)});
}

void lower_scaler(Lowering& node) {
  Value* x = as_floats(node, node.input(0));
  for (const auto& [op_type, attribute] : {std::pair("Sub", "offset"), std::pair("Mul", "scale")}) {
    const auto values = node.get_or<std::vector<float>>(attribute);
    if (!values.empty()) x = node.emit(op_type, {x, floats_like(node, values, {-1}, x)});
  }
  node.finish({cast(node, x, ElementType::Float)});
}

void lower_one_hot_encoder(Lowering& node) {
  const Tensor categories = list_attribute(node, {"cats_strings", "cats_int64s"});
  Value* positions = look_up(node, node.input(0), categories, !node.flag("zeros", true));
  node.finish({node.emit(
      "OneHot", {positions, Shape{categories.count()}, node.graph.constant(float_tensor(std::array{0.0F, 1.0F}))})});
}

Value* default_for(Lowering& node, ElementType type) {
  if (const auto* tensor = node.find<Tensor>("default_tensor")) return reshape(node, node.graph.constant(*tensor), {1});
  if (type == ElementType::String)
    return node.graph.constant(string_tensor({1}, {node.get_or<std::string>("default_string", "_Unused")}));
  Value* number = kFloats.contains(type)
                      ? node.graph.constant(float_tensor(std::array{node.number("default_float", -0.0F)}))
                      : node.integers({node.integer("default_int64", -1)});
  return cast(node, number, type);
}

void finish_mapping(Lowering& node, const Tensor& keys, const Tensor& values) {
  check(keys.count() == values.count(), ErrorCode::InvalidGraph, "it has {} keys, but {} values", keys.count(),
        values.count());
  Value* table = node.emit("Concat", {node.graph.constant(values), default_for(node, values.type)}, {{"axis", 0}});
  node.finish({node.emit("Gather", {table, look_up(node, node.input(0), keys)})});
}

void finish_either_way(Lowering& node, const Tensor& texts, const Tensor& numbers) {
  node.type() == ElementType::String ? finish_mapping(node, texts, numbers) : finish_mapping(node, numbers, texts);
}

void lower_label_encoder(Lowering& node) {
  if (node.opset() >= 2) {
    return finish_mapping(node, list_attribute(node, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"}),
                          list_attribute(node, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
  }
  const Tensor classes = list_attribute(node, {"classes_strings"});
  finish_either_way(node, classes, integer_tensor(row_major(classes.count())));
}

constexpr OperatorEntry kEntries[] = {
    {"ArrayFeatureExtractor", 2, 2, lower_array_features, kMoves},
    {"Binarizer", 1, 1, lower_binarizer},
    {"CategoryMapper", 1, 1,
     [](Lowering& node) {
       finish_either_way(node, list_attribute(node, {"cats_strings"}), list_attribute(node, {"cats_int64s"}));
     }},
    {"FeatureVectorizer", 1, kAny, lower_feature_vectorizer, kExact},
    {"Imputer", 1, 1, lower_imputer},
    {"LabelEncoder", 1, 1, lower_label_encoder, kExact},
    {"Normalizer", 1, 1, lower_normalizer, kExact},
    {"OneHotEncoder", 1, 1, lower_one_hot_encoder, kExact},
    {"Scaler", 1, 1, lower_scaler, kExact},
};

}  // namespace

OperatorEntries ml_feature_operators() { return kEntries; }

}  // namespace ortolan::engine
