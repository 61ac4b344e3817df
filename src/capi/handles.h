#pragma once

#include "capi/boundary.h"
#include "session/session.h"

// What the C API's opaque pointers point to.

struct OrtEnv {
  std::shared_ptr<ortolan::engine::Environment> environment;
  int references = 0;
};

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;

  bool operator==(const OrtMemoryInfo&) const = default;
};

// A tensor or a boxed container. Elements of under 8 bits lie packed here, but not inside containers.
struct OrtValue {
  ortolan::engine::Tensor tensor;
};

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

struct OrtSessionOptions : ortolan::engine::SessionOptions {};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  std::string tag;
};

struct OrtSession : ortolan::engine::Session {
  using Session::Session;
};

struct OrtModelMetadata : ortolan::engine::Metadata {};

namespace ortolan::engine {

// The C API numbers three element types differently from model files.
ONNXTensorElementDataType to_api(ElementType type);
ElementType from_api(ONNXTensorElementDataType type);

Severity severity_from(OrtLoggingLevel level);

OrtTensorTypeAndShapeInfo info_of(const Tensor& tensor);
OrtTypeInfo info_of(const ValueInfo& value);
OrtTypeInfo type_of(const Tensor& value);

// Fails for a container.
const Tensor& tensor_of(const OrtValue& value);
// Copies that own their elements, from the caller's form to the engine's and back.
Tensor copy_in(const OrtValue& value);
Tensor copy_out(const Tensor& value);

const OrtMemoryInfo& cpu_memory_info() noexcept;
// Memory that goes back to a caller's allocator.
Memory allocate_from(OrtAllocator& allocator, size_t bytes);
// The caller frees the result with the same allocator.
void* allocate_for_caller(OrtAllocator& allocator, size_t bytes);
char* copy_for_caller(OrtAllocator& allocator, std::string_view text);

}  // namespace ortolan::engine
