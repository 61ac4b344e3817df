#include "ops/elementwise/fused.h"

#include <array>

#include "kernels/dispatch.h"
#include "tensor/strided_loop.h"

namespace ortolan::engine {

std::optional<std::vector<Instruction>> compile_vector_program(std::span<Node* const> nodes,
                                                               std::vector<Value*>& inputs) {
  std::array<const Value*, kProgramTemporaries> held{};
  const auto operand = [&](Value* value) {
    const auto* temporary = std::ranges::find(held, value);
    if (temporary != held.end()) return static_cast<uint8_t>(kProgramInputs + (temporary - held.begin()));
    if (!std::ranges::contains(inputs, value)) inputs.push_back(value);
    return static_cast<uint8_t>(std::ranges::find(inputs, value) - inputs.begin());
  };
  std::vector<Instruction> program;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Instruction instruction = *instruction_of(*nodes[i]);
    instruction.a = operand(nodes[i]->inputs.front());
    instruction.b = operand(nodes[i]->inputs.back());
    for (const Value*& value : held) {
      const auto reads = [&](const Node* later) { return std::ranges::contains(later->inputs, value); };
      if (std::ranges::none_of(nodes.subspan(i + 1), reads)) value = nullptr;
    }
    auto* free = std::ranges::find(held, nullptr);
    if (free == held.end() || inputs.size() > kProgramInputs) return std::nullopt;
    *free = nodes[i]->outputs[0];
    instruction.result = static_cast<uint8_t>(kProgramInputs + (free - held.begin()));
    program.push_back(instruction);
  }
  return program;
}

double cycles_per_element(std::span<const Instruction> program) {
  double cycles = 0.2;
  for (const Instruction& step : program)
    cycles += step.opcode >= Opcode::Exp && step.opcode <= Opcode::GeluTanh ? 1.2 : 0.15;
  return cycles;
}

void run_vector_program(std::span<const Instruction> program, Execution& node) {
  const auto run = kernels().run_program;
  // A small job is one block, whose strides are worth keeping.
  struct Block {
    int64_t rows;
    int64_t columns;
    int64_t out_stride;
    int64_t strides[kProgramInputs][2];
  };
  const Block& only = node.remembered([&] {
    Block found = {};
    const int64_t count = node.out().count();
    if (count > 2048) return found;
    StridedLoop(node.out(), node.inputs).run(node.team, 0, [&](const StridedLoop::Block& block) {
      if (block.rows * block.columns < count) return;
      found = {block.rows, block.columns, block.out.row_stride, {}};
      for (size_t i = 0; i < block.in.size(); ++i)
        std::tie(found.strides[i][0], found.strides[i][1]) =
            std::pair(block.in[i].row_stride, block.in[i].column_stride);
    });
    return found;
  });
  if (only.rows > 0) {
    Operand operands[kProgramInputs];
    for (size_t i = 0; i < node.inputs.size(); ++i)
      operands[i] = {node.in(i).as<float>(), only.strides[i][0], only.strides[i][1]};
    return run(program.data(), static_cast<int>(program.size()), operands, only.rows, only.columns,
               node.out().as<float>(), only.out_stride);
  }
  StridedLoop(node.out(), node.inputs)
      .run(node.team, cycles_per_element(program), [&](const StridedLoop::Block& block) {
        Operand operands[kProgramInputs];
        for (size_t i = 0; i < block.in.size(); ++i) {
          operands[i] = {reinterpret_cast<const float*>(block.in[i].data), block.in[i].row_stride,
                         block.in[i].column_stride};
        }
        run(program.data(), static_cast<int>(program.size()), operands, block.rows, block.columns,
            reinterpret_cast<float*>(block.out.data), block.out.row_stride);
      });
}

}  // namespace ortolan::engine
