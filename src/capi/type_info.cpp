#include "capi/handles.h"

namespace ortolan::engine {
namespace {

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

template <ONNXType kKind>
void create_tensor_type(const Info& tensor, OrtTypeInfo*& out) {
  out = new OrtTypeInfo{kKind, tensor};
}

template <ONNXType kKind>
void create_container_type(const OrtTypeInfo& inner, OrtTypeInfo*& out) {
  out = new OrtTypeInfo{kKind, {}, std::make_shared<const OrtTypeInfo>(inner)};
}

}  // namespace

void bind_type_editor(OrtModelEditorApi& api) {
  ORTOLAN_BIND(CreateTensorTypeInfo, create_tensor_type<ONNX_TYPE_TENSOR>);
  ORTOLAN_BIND(CreateSparseTensorTypeInfo, create_tensor_type<ONNX_TYPE_SPARSETENSOR>);
  ORTOLAN_BIND(CreateSequenceTypeInfo, create_container_type<ONNX_TYPE_SEQUENCE>);
  ORTOLAN_BIND(CreateOptionalTypeInfo, create_container_type<ONNX_TYPE_OPTIONAL>);
  ORTOLAN_BIND(CreateMapTypeInfo, [](ONNXTensorElementDataType key, const OrtTypeInfo& value, OrtTypeInfo*& out) {
    create_container_type<ONNX_TYPE_MAP>(value, out);
    out->tensor.type = key;
  });
}

void bind_type_info(OrtApi& api) {
  api.ReleaseTypeInfo = release;
  ORTOLAN_BIND(GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo& info, ONNXType& out) { out = info.kind; });
  ORTOLAN_BIND(CastTypeInfoToTensorInfo, [](const OrtTypeInfo& info, const Info*& out) {
    out = info.kind == ONNX_TYPE_TENSOR || info.kind == ONNX_TYPE_SPARSETENSOR ? &info.tensor : nullptr;
  });

  ORTOLAN_BIND(CastTypeInfoToSequenceTypeInfo, cast_type_info<ONNX_TYPE_SEQUENCE, OrtSequenceTypeInfo>);
  ORTOLAN_BIND(CastTypeInfoToMapTypeInfo, cast_type_info<ONNX_TYPE_MAP, OrtMapTypeInfo>);
  ORTOLAN_BIND(CastTypeInfoToOptionalTypeInfo, cast_type_info<ONNX_TYPE_OPTIONAL, OrtOptionalTypeInfo>);
  // These handles belong to the type that they were cast from.
  api.ReleaseSequenceTypeInfo = [](OrtSequenceTypeInfo* /*info*/) {};
  api.ReleaseMapTypeInfo = [](OrtMapTypeInfo* /*info*/) {};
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
