#include "base/limits.h"
#include "capi/handles.h"
#include "tensor/bit_packing.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

void create_tensor(OrtAllocator& allocator, const int64_t* dims, size_t rank, ONNXTensorElementDataType type,
                   OrtValue*& out) {
  check(std::ranges::all_of(array_argument(dims, rank, "the shape"), [](int64_t size) { return size >= 0; }),
        ErrorCode::Failed, "the shape {} has a negative dimension", std::span(dims, rank));
  const OrtMemoryInfo* memory = allocator.Info ? allocator.Info(&allocator) : nullptr;
  out = new OrtValue{allocate_value(from_api(type), shape_argument(dims, rank), allocator),
                     memory ? memory_of_value(*memory) : nullptr};
}

void create_borrowing(const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* dims, size_t rank,
                      ONNXTensorElementDataType type, OrtValue*& out) {
  out = new OrtValue{borrow_tensor(data, bytes, shape_argument(dims, rank), type), memory_of_value(memory)};
}

// The buffer stays the caller's unless the call succeeds.
void create_owning(OrtAllocator& deleter, void* data, size_t bytes, const int64_t* dims, size_t rank,
                   ONNXTensorElementDataType type, OrtValue*& out) {
  using Buffer = std::unique_ptr<void, std::function<void(void*)>>;
  const auto buffer = std::make_shared<Buffer>(nullptr, [&deleter](void* memory) { deleter.Free(&deleter, memory); });
  const OrtMemoryInfo* memory = deleter.Info ? deleter.Info(&deleter) : nullptr;
  create_borrowing(memory ? *memory : cpu_memory_info(), data, bytes, dims, rank, type, out);
  buffer->reset(data);
  out->tensor.owner = Memory(buffer, out->tensor.data);
}

OrtTypeInfo type_info_of(const OrtValue& value) {
  if (value.sparse == nullptr) return type_of(value.tensor);
  return {ONNX_TYPE_SPARSETENSOR, info_of({value.tensor.type, value.sparse->dense_shape})};
}

void type_and_shape(const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
  out = new OrtTensorTypeAndShapeInfo(value.sparse ? type_info_of(value).tensor : info_of(tensor_of(value)));
}

void copy_tensors(const OrtEnv& /*env*/, const OrtValue* const* from, OrtValue* const* to, OrtSyncStream* stream,
                  size_t count) {
  check(from != nullptr && to != nullptr && count > 0, "there must be tensors to copy");
  for (size_t i = 0; i < count; ++i) {
    check(from[i] && to[i] && from[i]->is_tensor() && to[i]->is_tensor(), "pair {} must be two tensors", i);
    libraries().copy(*from[i], *to[i], stream);
  }
}

[[noreturn]] void no_opaque_type(Text domain, Text name) {
  fail(ErrorCode::Failed, "no opaque type {} is registered in the domain {}", quote(name.text), quote(domain.text));
}

void tensor_at(OrtValue& value, const int64_t* location, size_t rank, void*& out) {
  const Tensor& tensor = tensor_of(value);
  check(tensor.type != ElementType::String && !is_bit_packed(tensor.type), "elements of the type {} have no address",
        tensor.type);
  const auto index = array_argument(location, rank, "the location");
  check(std::ranges::equal(index, tensor.shape, [](int64_t i, int64_t size) { return i >= 0 && i < size; }),
        "the location {} is outside the shape {}", index, tensor.shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) offset += index[axis] * tensor.strides[axis];
  out = tensor.data + offset * element_size(tensor.type);
}

void type_and_shape_reference(const OrtValue& value, ONNXTensorElementDataType& type, const int64_t*& dims,
                              size_t& rank) {
  type = to_api(tensor_of(value).type);
  rank = value.tensor.rank();
  dims = rank == 0 ? nullptr : value.tensor.shape.data();
}

// Strings are an array of std::string, as in ONNX Runtime.
void* data_of(const OrtValue& value) {
  const Tensor& tensor = tensor_of(value);
  return tensor.type == ElementType::String ? static_cast<void*>(owned_texts(tensor).data()) : tensor.data;
}

void size_in_bytes(const OrtValue& value, size_t& out) {
  check(tensor_of(value).type != ElementType::String, "a string tensor has no size in bytes");
  out = stored_bytes(value.tensor);
}

}  // namespace

Shape shape_argument(const int64_t* dims, size_t rank) {
  check(rank <= limits::kRank, "a rank of {} is past the limit of {}", rank, limits::kRank);
  const auto sizes = array_argument(dims, rank, "the shape");
  Shape shape(sizes.begin(), sizes.end());
  check_shape(shape);
  return shape;
}

Tensor borrow_tensor(void* data, size_t bytes, const Shape& shape, ONNXTensorElementDataType type) {
  Tensor tensor = Tensor::borrow(from_api(type), shape, data);
  check(tensor.type != ElementType::String,
        "a string tensor cannot use the caller's buffer; create it with an allocator");
  check(std::cmp_greater_equal(bytes, stored_bytes(tensor)), "{} of the shape {} needs {} bytes, but the buffer has {}",
        tensor.type, tensor.shape, stored_bytes(tensor), bytes);
  array_argument(tensor.data, tensor.bytes(), "the tensor's data");
  return tensor;
}

void bind_values(OrtApi& api) {
  ORTOLAN_BIND(CreateTensorAsOrtValue, create_tensor);
  ORTOLAN_BIND(CreateTensorWithDataAsOrtValue, create_borrowing);
  ORTOLAN_BIND(CreateTensorWithDataAndDeleterAsOrtValue, create_owning);
  ORTOLAN_BIND(CopyTensors, copy_tensors);
  api.ReleaseValue = release;
  ORTOLAN_BIND(GetTensorMutableData, [](OrtValue& value, void*& out) { out = data_of(value); });
  ORTOLAN_BIND(GetTensorData, [](const OrtValue& value, const void*& out) { out = data_of(value); });
  ORTOLAN_BIND(GetTensorSizeInBytes, size_in_bytes);
  ORTOLAN_BIND(TensorAt, tensor_at);
  ORTOLAN_BIND(GetTensorMemoryInfo, [](const OrtValue& value, const OrtMemoryInfo*& out) {
    out = value.memory ? value.memory.get() : &cpu_memory_info();
  });
  ORTOLAN_BIND(GetTensorTypeAndShape, type_and_shape);
  ORTOLAN_BIND(GetTensorElementTypeAndShapeDataReference, type_and_shape_reference);
  ORTOLAN_BIND(GetTypeInfo,
               [](const OrtValue& value, OrtTypeInfo*& out) { out = new OrtTypeInfo(type_info_of(value)); });
  ORTOLAN_BIND(GetValueType, [](const OrtValue& value, ONNXType& out) { out = type_info_of(value).kind; });
  ORTOLAN_BIND(IsTensor, [](const OrtValue& value, int& out) { out = value.is_tensor(); });
  ORTOLAN_BIND(IsSparseTensor, [](const OrtValue& value, int& out) { out = value.sparse != nullptr; });
  ORTOLAN_BIND(HasValue, [](const OrtValue& value, int& out) {
    out = value.tensor.type != ElementType::Container || value.tensor.data != nullptr;
  });

  // The API has no way to register such a type.
  ORTOLAN_BIND(CreateOpaqueValue,
               [](Text domain, Text name, const void*, size_t, OrtValue**) { no_opaque_type(domain, name); });
  ORTOLAN_BIND(GetOpaqueValue,
               [](Text domain, Text name, const OrtValue*, void*, size_t) { no_opaque_type(domain, name); });
}

}  // namespace ortolan::engine
