#include "capi/handles.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

using Sparse = OrtValue::Sparse;
// Some of a tensor's indices, over a caller's buffer.
using Indices = std::vector<std::pair<OrtSparseIndicesFormat, Tensor>>;

Sparse& sparse_of(const OrtValue& value) {
  check(value.sparse != nullptr, ErrorCode::RuntimeException, "the value must be a sparse tensor");
  return *value.sparse;
}

const Tensor& values_of(const OrtValue& value) {
  check(sparse_of(value).format != ORT_SPARSE_UNDEFINED, ErrorCode::Failed, "the sparse tensor has no values yet");
  return value.tensor;
}

const Tensor& indices_of(const OrtValue& value, OrtSparseIndicesFormat which) {
  const auto& indices = sparse_of(value).indices;
  check(which >= 0 && which < std::ssize(indices) && indices[which].type != ElementType::Undefined, ErrorCode::Failed,
        "the sparse tensor has no indices of the kind {}", static_cast<int>(which));
  return indices[which];
}

template <class T>
Tensor index_tensor(const T* data, const Shape& shape) {
  return borrow_tensor(const_cast<T*>(data), SIZE_MAX, shape,
                       sizeof(T) == 8 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32);
}

Indices coo_indices(const Shape& values, const int64_t* data, int64_t count) {
  const int64_t held = element_count(values);
  check(count == held || count == 2 * held, ErrorCode::Failed, "{} values need {} or {} indices, but got {}", held,
        held, 2 * held, count);
  return {{ORT_SPARSE_COO_INDICES, index_tensor(data, count == 2 * held ? Shape{held, 2} : Shape{held})}};
}

Indices csr_indices(const Shape& dense, const Shape& values, const int64_t* inner, int64_t inner_count,
                    const int64_t* outer, int64_t outer_count) {
  check(dense.size() == 2, ErrorCode::Failed, "compressed rows need a matrix, but the shape is {}", dense);
  check(inner_count == element_count(values) && outer_count == (inner_count == 0 ? 0 : dense[0] + 1), ErrorCode::Failed,
        "{} inner and {} outer indices do not fit {} values in {} rows", inner_count, outer_count,
        element_count(values), dense[0]);
  return {{ORT_SPARSE_CSR_INNER_INDICES, index_tensor(inner, {inner_count})},
          {ORT_SPARSE_CSR_OUTER_INDICES, index_tensor(outer, {outer_count})}};
}

Indices block_indices(const Shape& values, const Shape& shape, const int32_t* data) {
  const bool fits = element_count(values) == 0 ? values.size() == 1 && shape.size() == 1
                                               : values.size() >= 3 && shape == Shape{2, element_count(values, 2)};
  check(fits, ErrorCode::Failed, "indices of the shape {} do not fit blocks of the shape {}", shape, values);
  return {{ORT_SPARSE_BLOCK_SPARSE_INDICES, index_tensor(data, shape)}};
}

void adopt_indices(OrtValue& value, const Indices& indices, bool are_owned) {
  constexpr OrtSparseFormat kFormats[] = {ORT_SPARSE_COO, ORT_SPARSE_CSRC, ORT_SPARSE_CSRC, ORT_SPARSE_BLOCK_SPARSE};
  Sparse& sparse = sparse_of(value);
  check(sparse.format == ORT_SPARSE_UNDEFINED, ErrorCode::Failed, "the sparse tensor already has its indices");
  check(are_owned == (sparse.allocator != nullptr), ErrorCode::Failed,
        "a sparse tensor with an allocator is filled, and one over a caller's values uses a caller's indices");
  for (const auto& [which, tensor] : indices) sparse.indices[which] = tensor;
  sparse.format = kFormats[indices[0].first];
}

// Strings come as pointers to their text.
void fill(OrtValue& value, const Shape& shape, const void* data, Indices indices) {
  OrtAllocator* allocator = sparse_of(value).allocator;
  const auto allocated = [&](ElementType type, const Shape& size) {
    return allocate_value(type, size, allocator ? *allocator : default_allocator());
  };
  Tensor values = allocated(value.tensor.type, shape);
  if (values.type == ElementType::String) {
    const auto texts = array_argument(static_cast<const char* const*>(data), values.count(), "the list of strings");
    for (size_t i = 0; i < texts.size(); ++i) owned_texts(values)[i] = text_at(texts, i, "string");
  } else {
    copy_value(borrow_tensor(const_cast<void*>(data), SIZE_MAX, shape, to_api(values.type)), values);
  }
  for (auto& [which, tensor] : indices) {
    const Tensor given = std::exchange(tensor, allocated(tensor.type, tensor.shape));
    copy_value(given, tensor);
  }
  adopt_indices(value, indices, true);
  value.tensor = std::move(values);
}

void create_empty(OrtAllocator& allocator, const int64_t* dims, size_t rank, ONNXTensorElementDataType type,
                  OrtValue*& out) {
  out = new OrtValue{Tensor::borrow(from_api(type), {0}, nullptr), nullptr,
                     std::make_shared<Sparse>(Sparse{shape_argument(dims, rank), &allocator})};
}

void create_borrowing(const OrtMemoryInfo& memory, void* data, const int64_t* dense_dims, size_t dense_rank,
                      const int64_t* dims, size_t rank, ONNXTensorElementDataType type, OrtValue*& out) {
  out = new OrtValue{borrow_tensor(data, SIZE_MAX, shape_argument(dims, rank), type), memory_of_value(memory),
                     std::make_shared<Sparse>(Sparse{shape_argument(dense_dims, dense_rank), nullptr})};
}

void fill_coo(OrtValue& value, const OrtMemoryInfo& /*cpu*/, const int64_t* dims, size_t rank, const void* data,
              const int64_t* indices, size_t count) {
  const Shape shape = shape_argument(dims, rank);
  fill(value, shape, data, coo_indices(shape, indices, count));
}

void fill_csr(OrtValue& value, const OrtMemoryInfo& /*cpu*/, const int64_t* dims, size_t rank, const void* data,
              const int64_t* inner, size_t inner_count, const int64_t* outer, size_t outer_count) {
  const Shape shape = shape_argument(dims, rank);
  fill(value, shape, data, csr_indices(sparse_of(value).dense_shape, shape, inner, inner_count, outer, outer_count));
}

void fill_blocks(OrtValue& value, const OrtMemoryInfo& /*cpu*/, const int64_t* dims, size_t rank, const void* data,
                 const int64_t* index_dims, size_t index_rank, const int32_t* indices) {
  const Shape shape = shape_argument(dims, rank);
  fill(value, shape, data, block_indices(shape, shape_argument(index_dims, index_rank), indices));
}

}  // namespace

void bind_sparse_tensors(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  ORTOLAN_BIND(CreateSparseTensorAsOrtValue, create_empty);
  ORTOLAN_BIND(FillSparseTensorCoo, fill_coo);
  ORTOLAN_BIND(FillSparseTensorCsr, fill_csr);
  ORTOLAN_BIND(FillSparseTensorBlockSparse, fill_blocks);

  ORTOLAN_BIND(CreateSparseTensorWithValuesAsOrtValue, create_borrowing);
  ORTOLAN_BIND(UseCooIndices, [](OrtValue& value, int64_t* indices, size_t count) {
    adopt_indices(value, coo_indices(value.tensor.shape, indices, count), false);
  });
  ORTOLAN_BIND(UseCsrIndices, [](OrtValue& value, int64_t* inner, size_t inner_count, int64_t* outer,
                                 size_t outer_count) {
    adopt_indices(value,
                  csr_indices(sparse_of(value).dense_shape, value.tensor.shape, inner, inner_count, outer, outer_count),
                  false);
  });
  ORTOLAN_BIND(UseBlockSparseIndices, [](OrtValue& value, const int64_t* dims, size_t rank, int32_t* indices) {
    adopt_indices(value, block_indices(value.tensor.shape, shape_argument(dims, rank), indices), false);
  });

  ORTOLAN_BIND(GetSparseTensorFormat,
               [](const OrtValue& value, OrtSparseFormat& out) { out = sparse_of(value).format; });
  ORTOLAN_BIND(GetSparseTensorValuesTypeAndShape,
               [](const OrtValue& value, Info*& out) { out = new Info(info_of(values_of(value))); });
  ORTOLAN_BIND(GetSparseTensorValues, [](const OrtValue& value, const void*& out) {
    check(values_of(value).type != ElementType::String, "strings are read with GetStringTensorContent");
    out = value.tensor.data;
  });
  ORTOLAN_BIND(GetSparseTensorIndicesTypeShape, [](const OrtValue& value, OrtSparseIndicesFormat which, Info*& out) {
    out = new Info(info_of(indices_of(value, which)));
  });
  ORTOLAN_BIND(GetSparseTensorIndices,
               [](const OrtValue& value, OrtSparseIndicesFormat which, size_t& count, const void*& out) {
                 count = indices_of(value, which).count();
                 out = indices_of(value, which).data;
               });
}

}  // namespace ortolan::engine
