#pragma once

#include "ops/elementwise/elementwise.h"

namespace ortolan::engine {

// Longer chains are cut, which bounds the time that fusion takes.
inline constexpr size_t kLongestProgram = 32;

// Translates float32 nodes, in order of execution and with only the last one's result needed, into a program. Their
// outside operands are looked up in `inputs`, and added to it if missing. Empty if the inputs or temporaries do not
// suffice.
std::optional<std::vector<Instruction>> compile_vector_program(std::span<Node* const> nodes,
                                                               std::vector<Value*>& inputs);

double cycles_per_element(std::span<const Instruction> program);

// Runs a program over a node's broadcast inputs.
void run_vector_program(std::span<const Instruction> program, Execution& node);

// Any number of float32 functions in one pass over memory.
class FusedElementwise final : public Broadcasting {
 public:
  explicit FusedElementwise(std::vector<Instruction> program)
      : Broadcasting("Elementwise"), program_(std::move(program)) {}

  void run(Execution& node) const override { run_vector_program(program_, node); }

 private:
  std::vector<Instruction> program_;
};

}  // namespace ortolan::engine
