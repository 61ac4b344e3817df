#include "base/limits.h"
#include "capi/handles.h"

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
  tensor.owner = allocate_from(allocator, tensor.bytes());
  tensor.data = tensor.owner.get();
  out = new OrtValue{std::move(tensor)};
}

void borrow_tensor(const OrtMemoryInfo& /*cpu*/, void* data, size_t bytes, const int64_t* dims, size_t rank,
                   ONNXTensorElementDataType type, OrtValue*& out) {
  Tensor tensor = described(dims, rank, type);
  check(std::cmp_greater_equal(bytes, tensor.bytes()), "{} of the shape {} needs {} bytes, but the buffer has {}",
        tensor.type, tensor.shape, tensor.bytes(), bytes);
  tensor.data = array_argument(static_cast<std::byte*>(data), tensor.bytes(), "the tensor's data").data();
  out = new OrtValue{std::move(tensor)};
}

void tensor_at(OrtValue& value, const int64_t* location, size_t rank, void*& out) {
  const Tensor& tensor = value.tensor;
  const auto index = array_argument(location, rank, "the location");
  check(std::ranges::equal(index, tensor.shape, [](int64_t i, int64_t size) { return i >= 0 && i < size; }),
        "the location {} is outside the shape {}", index, tensor.shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) offset += index[axis] * tensor.strides[axis];
  out = tensor.data + offset * element_size(tensor.type);
}

void type_and_shape_reference(const OrtValue& value, ONNXTensorElementDataType& type, const int64_t*& dims,
                              size_t& rank) {
  type = to_api(value.tensor.type);
  rank = value.tensor.rank();
  dims = rank == 0 ? nullptr : value.tensor.shape.data();
}

}  // namespace

void bind_values(OrtApi& api) {
  ORTOLAN_BIND(CreateTensorAsOrtValue, create_tensor);
  ORTOLAN_BIND(CreateTensorWithDataAsOrtValue, borrow_tensor);
  api.ReleaseValue = release;
  ORTOLAN_BIND(GetTensorMutableData, [](OrtValue& value, void*& out) { out = value.tensor.data; });
  ORTOLAN_BIND(GetTensorData, [](const OrtValue& value, const void*& out) { out = value.tensor.data; });
  ORTOLAN_BIND(GetTensorSizeInBytes, [](const OrtValue& value, size_t& out) { out = value.tensor.bytes(); });
  ORTOLAN_BIND(TensorAt, tensor_at);
  ORTOLAN_BIND(GetTensorMemoryInfo,
               [](const OrtValue& /*value*/, const OrtMemoryInfo*& out) { out = &cpu_memory_info(); });
  ORTOLAN_BIND(GetTensorTypeAndShape, [](const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
    out = new OrtTensorTypeAndShapeInfo(info_of(value.tensor));
  });
  ORTOLAN_BIND(GetTensorElementTypeAndShapeDataReference, type_and_shape_reference);
  ORTOLAN_BIND(GetTypeInfo, [](const OrtValue& value, OrtTypeInfo*& out) {
    out = new OrtTypeInfo{ONNX_TYPE_TENSOR, info_of(value.tensor)};
  });

  // Dense tensors are the only values that can be created.
  ORTOLAN_BIND(GetValueType, [](const OrtValue& /*value*/, ONNXType& out) { out = ONNX_TYPE_TENSOR; });
  ORTOLAN_BIND(IsTensor, [](const OrtValue& /*value*/, int& out) { out = 1; });
  ORTOLAN_BIND(IsSparseTensor, [](const OrtValue& /*value*/, int& out) { out = 0; });
  ORTOLAN_BIND(HasValue, [](const OrtValue& /*value*/, int& out) { out = 1; });
}

}  // namespace ortolan::engine
