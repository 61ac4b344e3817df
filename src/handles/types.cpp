#include "handles/types.h"

#include "tensor/container.h"

namespace ortolan::engine {
namespace {

constexpr std::pair<ElementType, ONNXTensorElementDataType> kRenumbered[] = {
    {ElementType::Uint2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2},
    {ElementType::Int2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2},
    {ElementType::Float8E8M0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0},
};

}  // namespace

ONNXTensorElementDataType to_api(ElementType type) {
  for (const auto& [ours, theirs] : kRenumbered) {
    if (type == ours) return theirs;
  }
  return static_cast<ONNXTensorElementDataType>(type);
}

ElementType from_api(ONNXTensorElementDataType type) {
  for (const auto& [ours, theirs] : kRenumbered) {
    if (type == theirs) return ours;
  }
  return element_type_from(type);
}

OrtTensorTypeAndShapeInfo info_of(const Tensor& tensor) {
  OrtTensorTypeAndShapeInfo info = {to_api(tensor.type), true, {}};
  for (const int64_t size : tensor.shape) info.dims.push_back({size});
  return info;
}

OrtTypeInfo info_of(const ValueInfo& value) {
  return {static_cast<ONNXType>(value.kind),
          {to_api(value.type), value.shape.has_value(), value.shape.value_or(std::vector<DeclaredDim>())},
          value.inner ? std::make_shared<const OrtTypeInfo>(info_of(*value.inner)) : nullptr,
          value.denotation};
}

ValueInfo declaration_of(const OrtTypeInfo& info) {
  const OrtTensorTypeAndShapeInfo& tensor = info.tensor;
  return {
      .kind = static_cast<ValueInfo::Kind>(info.kind),
      .type = tensor.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED ? ElementType::Undefined : from_api(tensor.type),
      .shape = tensor.has_shape ? std::optional(tensor.dims) : std::nullopt,
      .inner = info.inner ? std::make_shared<const ValueInfo>(declaration_of(*info.inner)) : nullptr,
      .denotation = info.denotation};
}

OrtTypeInfo type_of(const Tensor& value) {
  if (value.type != ElementType::Container) return {ONNX_TYPE_TENSOR, info_of(value)};
  if (value.data == nullptr) return {ONNX_TYPE_UNKNOWN};
  const std::span<const Tensor> items = Container::of(value).items();
  const auto holding = [](ElementType type) {
    return std::make_shared<const OrtTypeInfo>(OrtTypeInfo{ONNX_TYPE_TENSOR, {to_api(type), false, {}}});
  };
  if (Container::of(value).is_map()) return {ONNX_TYPE_MAP, {to_api(items[0].type), false, {}}, holding(items[1].type)};
  const ElementType type = items.empty() ? ElementType::Undefined : items[0].type;
  return {ONNX_TYPE_SEQUENCE,
          {},
          type == ElementType::Container ? std::make_shared<const OrtTypeInfo>(type_of(items[0])) : holding(type)};
}

}  // namespace ortolan::engine
