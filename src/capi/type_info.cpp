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
          {to_api(value.type), value.shape.has_value(), value.shape.value_or(std::vector<DeclaredDim>())}};
}

void bind_type_info(OrtApi& api) {
  api.ReleaseTypeInfo = release;
  ORTOLAN_BIND(GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo& info, ONNXType& out) { out = info.kind; });
  ORTOLAN_BIND(CastTypeInfoToTensorInfo, [](const OrtTypeInfo& info, const Info*& out) {
    out = info.kind == ONNX_TYPE_TENSOR ? &info.tensor : nullptr;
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
