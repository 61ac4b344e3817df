#pragma once

#include "kernels/quantized.h"
#include "ops/elementwise/elementwise.h"

// Between float32 and 8-bit integers.
namespace ortolan::engine {

// The inputs are the floats, one scale, and optionally one zero point.
class Quantize final : public Operator {
 public:
  explicit Quantize(ElementType type) : Operator("Quantize"), type_(type) {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

 private:
  ElementType type_;
};

// The inputs are the bytes, and float32 scales and zero points that broadcast to them.
class Dequantize final : public Broadcasting {
 public:
  Dequantize() : Broadcasting("Dequantize") {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void run(Execution& node) const override;
};

// Gives uint8, its scale and its zero point.
OperatorPtr dynamic_quantize();

// The code of a Quantize or Dequantize node with one constant, positive scale and one constant zero point.
std::optional<ByteCode> constant_code(const Node* node);

}  // namespace ortolan::engine
