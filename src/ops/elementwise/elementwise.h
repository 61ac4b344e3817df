#pragma once

#include "graph/graph.h"
#include "ops/elementwise/functions.h"

namespace ortolan::engine {

// An operator whose inputs broadcast to its output, and which reads each element before it writes that place.
class Broadcasting : public Operator {
 public:
  using Operator::Operator;

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;

 protected:
  // One element of a small integer output, from the same element of each input.
  virtual Dim element(const Dims& /*arguments*/, Inference& /*node*/) const { return Dim::unknown(); }
};

// One function, on any type.
class Elementwise final : public Broadcasting {
 public:
  Elementwise(const Function& function, Parameters parameters)
      : Broadcasting(function.name), function(function), parameters(parameters) {}

  void infer_types(Inference& node) const override;
  void run(Execution& node) const override;

  const Function& function;
  const Parameters parameters;

 private:
  Dim element(const Dims& arguments, Inference& node) const override;
};

// Adds a node for the named function.
Value* apply(Builder& builder, std::string_view function, std::vector<Value*> inputs, Parameters parameters = {});

// The instruction that computes this node, without its operands. Empty unless it is a float32 function with a kernel.
std::optional<Instruction> instruction_of(const Node& node);

OperatorPtr where();
// Of float64, int32 or int64, between two scalars.
OperatorPtr clip();

}  // namespace ortolan::engine
