#include "base/limits.h"
#include "capi/handles.h"
#include "tensor/bit_packing.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

Tensor described(const int64_t* dims, size_t rank, ONNXTensorElementDataType type) {
  check(rank <= limits::kRank, "a rank of {} is past the limit of {}", rank, limits::kRank);
  const auto shape = array_argument(dims, rank, "the shape");
  return Tensor::borrow(from_api(type), Shape(shape.begin(), shape.end()), nullptr);
}

void create_tensor(OrtAllocator& allocator, const int64_t* dims, size_t rank, ONNXTensorElementDataType type,
                   OrtValue*& out) {
  Tensor tensor = described(dims, rank, type);
  if (tensor.type == ElementType::String) {
    tensor = string_tensor(tensor.shape, std::vector<std::string>(tensor.count()));
  } else {
    tensor.owner = allocate_from(allocator, stored_bytes(tensor));
    tensor.data = tensor.owner.get();
  }
  out = new OrtValue{std::move(tensor)};
}

void borrow_tensor(const OrtMemoryInfo& /*cpu*/, void* data, size_t bytes, const int64_t* dims, size_t rank,
                   ONNXTensorElementDataType type, OrtValue*& out) {
  Tensor tensor = described(dims, rank, type);
  check(tensor.type != ElementType::String,
        "a string tensor cannot use the caller's buffer; create it with an allocator");
  check(std::cmp_greater_equal(bytes, stored_bytes(tensor)), "{} of the shape {} needs {} bytes, but the buffer has {}",
        tensor.type, tensor.shape, stored_bytes(tensor), bytes);
  tensor.data = array_argument(static_cast<std::byte*>(data), tensor.bytes(), "the tensor's data").data();
  out = new OrtValue{std::move(tensor)};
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

const Tensor& tensor_of(const OrtValue& value) {
  check(value.tensor.type != ElementType::Container, "the value must be a tensor, but is {}", value.tensor.type);
  return value.tensor;
}

Tensor copy_in(const OrtValue& value) {
  return is_bit_packed(value.tensor.type) ? unpack_bits(value.tensor) : dense_copy(value.tensor);
}

Tensor copy_out(const Tensor& value) { return is_bit_packed(value.type) ? pack_bits(value) : dense_copy(value); }

void bind_values(OrtApi& api) {
  ORTOLAN_BIND(CreateTensorAsOrtValue, create_tensor);
  ORTOLAN_BIND(CreateTensorWithDataAsOrtValue, borrow_tensor);
  api.ReleaseValue = release;
  ORTOLAN_BIND(GetTensorMutableData, [](OrtValue& value, void*& out) { out = data_of(value); });
  ORTOLAN_BIND(GetTensorData, [](const OrtValue& value, const void*& out) { out = data_of(value); });
  ORTOLAN_BIND(GetTensorSizeInBytes, size_in_bytes);
  ORTOLAN_BIND(TensorAt, tensor_at);
  ORTOLAN_BIND(GetTensorMemoryInfo,
               [](const OrtValue& /*value*/, const OrtMemoryInfo*& out) { out = &cpu_memory_info(); });
  ORTOLAN_BIND(GetTensorTypeAndShape, [](const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
    out = new OrtTensorTypeAndShapeInfo(info_of(tensor_of(value)));
  });
  ORTOLAN_BIND(GetTensorElementTypeAndShapeDataReference, type_and_shape_reference);
  ORTOLAN_BIND(GetTypeInfo,
               [](const OrtValue& value, OrtTypeInfo*& out) { out = new OrtTypeInfo(type_of(value.tensor)); });
  ORTOLAN_BIND(GetValueType, [](const OrtValue& value, ONNXType& out) { out = type_of(value.tensor).kind; });
  ORTOLAN_BIND(IsTensor, [](const OrtValue& value, int& out) { out = value.tensor.type != ElementType::Container; });
  ORTOLAN_BIND(IsSparseTensor, [](const OrtValue& /*value*/, int& out) { out = 0; });
  ORTOLAN_BIND(HasValue, [](const OrtValue& value, int& out) {
    out = value.tensor.type != ElementType::Container || value.tensor.data != nullptr;
  });
}

}  // namespace ortolan::engine
