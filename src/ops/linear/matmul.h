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
// From two int16 operands to int32.
OperatorPtr int16_matmul();

// The shape of a * b.
Dims matmul_shape(const Dims& a, const Dims& b, Assumptions& assumptions);

}  // namespace ortolan::engine
