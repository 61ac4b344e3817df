#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// Counts a negative index from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]]
    return index;
  // With copies, the arguments need no addresses on the usual path.
  if (index < -size || index >= 0)
    fail(ErrorCode::InvalidArgument, "the index {} is out of range for an axis of size {}", +index, +size);
  return index + size;
}

inline int64_t index_at(const Tensor& indices, int64_t position, int64_t size) {
  return checked_index(
      indices.type == ElementType::Int64 ? indices.as<int64_t>()[position] : indices.as<int32_t>()[position], size);
}

// Calls visit(i, offset) for some rows of the dense indices of GatherElements or ScatterElements, with the offset that
// index i names in `data`.
template <class Visit>
void for_element_indices(const Tensor& data, const Tensor& indices, size_t axis, Range rows, Visit visit) {
  Strides others = data.strides;
  others[axis] = 0;
  const int64_t length = indices.shape.back();
  const auto walk = [&, visit, length, size = data.shape[axis], stride = data.strides[axis],
                     step = others.back()](const auto* index) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      int64_t offset = offset_of(row, indices.shape, others, data.rank() - 1);
      for (int64_t i = row * length, end = i + length; i < end; ++i, offset += step)
        visit(i, offset + checked_index(index[i], size) * stride);
    }
  };
  indices.type == ElementType::Int64 ? walk(indices.as<int64_t>()) : walk(indices.as<int32_t>());
}

// An operator whose second input holds indices into its first.
class Indexing : public Operator {
 public:
  using Operator::Operator;

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }
};

// For indices that each name a place along one axis, and their own place along the others.
inline void check_element_indices(const Dims& x, const Dims& indices, size_t axis) {
  bool fits = x.size() == indices.size();
  for (size_t a = 0; fits && a < x.size(); ++a) fits = a == axis || (x[a] - indices[a]).highest() >= 0;
  check(fits, "indices of the shape {} do not fit data of the shape {}", indices, x);
}

}  // namespace ortolan::engine
