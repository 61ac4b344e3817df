#pragma once

#include "graph/operator.h"
#include "kernels/kernels.h"

namespace ortolan::engine {

// Element-wise work on a contraction's result while that is still close to the core. The result counts as a matrix
// whose columns are one axis of the output. In order: bias, addend and clamp in registers, then a program over each
// block.
struct Epilogue {
  // Numbers of the node's inputs.
  std::optional<size_t> bias;
  std::optional<size_t> addend;
  float low = -kInfinity;
  float high = kInfinity;

  // The program's input 0 is the result so far, and the others are the node's inputs from `first_operand` on.
  std::vector<Instruction> program;
  size_t first_operand = 0;
};

// An operator that can take element-wise work on board. Its own inputs come first, and then those of the epilogue.
class Contraction : public Operator {
 public:
  struct Fusion {
    size_t column_axis;
    bool takes_bias;
    bool takes_addend;
  };

  Contraction(std::string_view name, size_t own_inputs) : Operator(name), own_inputs_(own_inputs) {}

  void infer_types(Inference& node) const override;

  // What this node can take, given its input and output facts. Empty if nothing.
  virtual std::optional<Fusion> fusion(const Ports<Fact>& node) const = 0;

  size_t own_inputs() const { return own_inputs_; }
  bool has_epilogue() const { return has_epilogue_; }
  const Epilogue& epilogue() const { return epilogue_; }
  OperatorPtr with_epilogue(Epilogue epilogue) const;

 protected:
  virtual std::shared_ptr<Contraction> copy() const = 0;

  // Call these once the output has its shape, and its strides.
  void check_epilogue(const Inference& node) const;
  void arrange_epilogue(Arrangement& node, size_t column_axis) const;

 private:
  size_t own_inputs_;
  Epilogue epilogue_;
  bool has_epilogue_ = false;
};

// An epilogue with the addresses of one run.
class BoundEpilogue {
 public:
  // `own_bias` is the operator's own, if it has one.
  BoundEpilogue(const Contraction& op, const Ports<Tensor>& node, size_t column_axis, const float* own_bias = nullptr);

  // For the part of the result that starts at this row and column.
  Finish finish(int64_t row, int64_t column) const {
    Finish part = finish_;
    if (part.bias) part.bias += column;
    if (part.addend) part.addend += row * part.addend_stride + column;
    return part;
  }

  bool has_program() const { return !program_.empty(); }
  double program_cycles_per_element() const;

  // Runs the program in place over `rows` rows that are `row_step` apart in the result, and `stride` floats apart at
  // `block`.
  void run_program(float* block, int64_t stride, int64_t row, int64_t rows, Range columns, int64_t row_step = 1) const;

 private:
  Finish finish_;
  std::span<const Instruction> program_;
  Operand operands_[kProgramInputs];
  size_t operand_count_ = 1;
};

}  // namespace ortolan::engine
