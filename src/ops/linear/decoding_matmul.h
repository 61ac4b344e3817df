#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// Multiplies float32 rows [.., depth] by weights that are stored a column at a time, in whatever code. A few columns at
// a time are decoded in the cache, so the weights never exist as floats.
//
// The inputs are the rows, optionally for each row the group of weights that it meets, and then whatever holds the
// weights.
class DecodingMatMul : public Operator {
 public:
  using Operator::Operator;

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const final;
  void run(Execution& node) const final;

 protected:
  static constexpr size_t kWeights = 2;

  // Also checks the weights against the depth. With groups, their first axis counts those.
  virtual Dim column_count(Inference& node, const Dim& depth) const = 0;
  // Gives these columns, counted through all groups, one after the other: in `buffer`, or where they already are.
  virtual const float* decode(const Execution& node, Range columns, float* buffer) const = 0;
};

// Rows [.., depth] and their groups [..] against float32 weights [groups, columns, depth].
Value* grouped_product(Builder& builder, Value* rows, Value* groups, Value* weights);

}  // namespace ortolan::engine
