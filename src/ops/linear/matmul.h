#pragma once

#include "ops/linear/epilogue.h"

namespace ortolan::engine {

// NumPy's matmul.
class MatMul final : public Contraction {
 public:
  MatMul() : Contraction("MatMul", 2) {}

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;
  std::optional<Packing> packing(const Inference& node) const override;
  std::optional<Fusion> fusion(const Ports<Fact>& node) const override;

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<MatMul>(*this); }
};

// For every other numeric type. Integers wrap around.
OperatorPtr wide_matmul();

// Two dense operands as stacks of matrices over the output's batch. Against a single matrix, all leading axes are rows.
struct MatrixStacks {
  explicit MatrixStacks(const Ports<Tensor>& node);

  int64_t a_matrix(int64_t index) const { return offset_of(index, batch, a_strides, batch.size()); }
  int64_t b_matrix(int64_t index) const { return offset_of(index, batch, b_strides, batch.size()); }

  int64_t depth;
  int64_t columns;
  int64_t rows;
  int64_t count;
  Shape batch;
  Strides a_strides;
  Strides b_strides;
};

// The shape of a * b.
Dims matmul_shape(const Dims& a, const Dims& b, Assumptions& assumptions);

}  // namespace ortolan::engine
