#pragma once

#include <ortolan/abi.h>

#include "graph/model.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  bool has_shape = false;
  std::vector<ortolan::engine::DeclaredDim> dims;
};

// One type serves all kinds. A map's `tensor.type` is that of its keys.
struct OrtTypeInfo {
  ONNXType kind;
  OrtTensorTypeAndShapeInfo tensor = {};
  std::shared_ptr<const OrtTypeInfo> inner = {};
  std::string denotation = {};
};

struct OrtOpAttr {
  std::string name;
  ortolan::engine::Attribute value;
};

namespace ortolan::engine {

// The C API numbers three element types differently from model files.
ONNXTensorElementDataType to_api(ElementType type);
// Fails for the undefined type.
ElementType from_api(ONNXTensorElementDataType type);

OrtTensorTypeAndShapeInfo info_of(const Tensor& tensor);
OrtTypeInfo info_of(const ValueInfo& value);
ValueInfo declaration_of(const OrtTypeInfo& info);
OrtTypeInfo type_of(const Tensor& value);

}  // namespace ortolan::engine
