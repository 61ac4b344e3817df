#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// Counts a negative index from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  check(index >= -size && index < size, "the index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

inline int64_t index_at(const Tensor& indices, int64_t position, int64_t size) {
  return checked_index(
      indices.type == ElementType::Int64 ? indices.as<int64_t>()[position] : indices.as<int32_t>()[position], size);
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
