#include "capi/handles.h"

namespace ortolan::engine {
namespace {

constexpr std::pair<ElementType, ONNXTensorElementDataType> kRenumbered[] = {
    {ElementType::Uint2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2},
    {ElementType::Int2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2},
    {ElementType::Float8E8M0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0},
};

using Info = OrtTensorTypeAndShapeInfo;

void set_dimensions(Info& info, const int64_t* dims, size_t count) {
  const auto sizes = array_argument(dims, count, "the dimensions");
  check(std::ranges::all_of(sizes, [](int64_t size) { return size >= -1; }), "the dimensions {} must be -1 or more",
        sizes);
  info.has_shape = true;
  info.dims.resize(count);
  for (size_t i = 0; i < count; ++i) info.dims[i].size = sizes[i];
}

void set_symbolic_dimensions(Info& info, const char** names, size_t count) {
  const auto given = array_argument(names, count, "the names");
  info.has_shape = true;
  info.dims.resize(std::max(count, info.dims.size()));
  for (size_t i = 0; i < count; ++i) info.dims[i].name = given[i] ? given[i] : "";
}

void get_dimensions(const Info& info, int64_t* dims, size_t room) {
  const auto out = array_argument(dims, std::min(room, info.dims.size()), "the dimensions");
  for (size_t i = 0; i < out.size(); ++i) out[i] = info.dims[i].size;
}

void get_symbolic_dimensions(const Info& info, const char** names, size_t room) {
  const auto out = array_argument(names, std::min(room, info.dims.size()), "the names");
  for (size_t i = 0; i < out.size(); ++i) out[i] = info.dims[i].name.c_str();
}

// With a dimension that is not fixed, the count is -1.
void get_element_count(const Info& info, size_t& out) {
  int64_t count = 1;
  for (const DeclaredDim& dim : info.dims) count = count < 0 || dim.size < 0 ? -1 : checked_mul(count, dim.size);
  out = count;
}

// The handles for sequences, maps and optionals are the type itself under another name.
template <ONNXType kKind, class Handle>
void cast_type_info(const OrtTypeInfo& info, const Handle*& out) {
  out = info.kind == kKind ? reinterpret_cast<const Handle*>(&info) : nullptr;
}

template <class Handle>
const OrtTypeInfo& type_behind(const Handle* handle) {
  check(handle != nullptr, "the type must not be null");
  return *reinterpret_cast<const OrtTypeInfo*>(handle);
}

template <class Handle>
void get_inner_type(const Handle* handle, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(*type_behind(handle).inner);
}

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
  Info info = {to_api(tensor.type), true, {}};
  for (const int64_t size : tensor.shape) info.dims.push_back({size});
  return info;
}

OrtTypeInfo info_of(const ValueInfo& value) {
  return {static_cast<ONNXType>(value.kind),
          {to_api(value.type), value.shape.has_value(), value.shape.value_or(std::vector<DeclaredDim>())},
          value.inner ? std::make_shared<const OrtTypeInfo>(info_of(*value.inner)) : nullptr,
          value.denotation};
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

void bind_type_info(OrtApi& api) {
  api.ReleaseTypeInfo = release;
  ORTOLAN_BIND(GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo& info, ONNXType& out) { out = info.kind; });
  ORTOLAN_BIND(CastTypeInfoToTensorInfo, [](const OrtTypeInfo& info, const Info*& out) {
    out = info.kind == ONNX_TYPE_TENSOR ? &info.tensor : nullptr;
  });

  ORTOLAN_BIND(CastTypeInfoToSequenceTypeInfo, cast_type_info<ONNX_TYPE_SEQUENCE, OrtSequenceTypeInfo>);
  ORTOLAN_BIND(CastTypeInfoToMapTypeInfo, cast_type_info<ONNX_TYPE_MAP, OrtMapTypeInfo>);
  ORTOLAN_BIND(CastTypeInfoToOptionalTypeInfo, cast_type_info<ONNX_TYPE_OPTIONAL, OrtOptionalTypeInfo>);
  ORTOLAN_BIND(GetSequenceElementType, get_inner_type<OrtSequenceTypeInfo>);
  ORTOLAN_BIND(GetMapValueType, get_inner_type<OrtMapTypeInfo>);
  ORTOLAN_BIND(GetOptionalContainedTypeInfo, get_inner_type<OrtOptionalTypeInfo>);
  ORTOLAN_BIND(GetMapKeyType,
               [](const OrtMapTypeInfo* map, ONNXTensorElementDataType& out) { out = type_behind(map).tensor.type; });
  ORTOLAN_BIND(GetDenotationFromTypeInfo, [](const OrtTypeInfo& info, const char*& text, size_t& length) {
    text = info.denotation.c_str();
    length = info.denotation.size();
  });

  ORTOLAN_BIND(CreateTensorTypeAndShapeInfo, [](Info*& out) { out = new Info(); });
  api.ReleaseTensorTypeAndShapeInfo = release;
  ORTOLAN_BIND(SetTensorElementType, [](Info& info, ONNXTensorElementDataType type) { info.type = type; });
  ORTOLAN_BIND(SetDimensions, set_dimensions);
  ORTOLAN_BIND(SetSymbolicDimensions, set_symbolic_dimensions);
  ORTOLAN_BIND(GetTensorElementType, [](const Info& info, ONNXTensorElementDataType& out) { out = info.type; });
  ORTOLAN_BIND(GetDimensionsCount, [](const Info& info, size_t& out) { out = info.dims.size(); });
  ORTOLAN_BIND(GetDimensions, get_dimensions);
  ORTOLAN_BIND(GetSymbolicDimensions, get_symbolic_dimensions);
  ORTOLAN_BIND(GetTensorShapeElementCount, get_element_count);
  api.TensorTypeAndShape_HasShape = [](const Info* info) { return info != nullptr && info->has_shape; };
}

}  // namespace ortolan::engine
