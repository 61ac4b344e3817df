#include "ops/linear/epilogue.h"

#include "kernels/dispatch.h"
#include "ops/elementwise/fused.h"

namespace ortolan::engine {
namespace {

std::optional<Operand> as_matrix(const Tensor& operand, const Shape& result, size_t column_axis) {
  const Strides strides = broadcast_strides(operand.shape, operand.strides, result);
  const std::optional<int64_t> rows = row_stride(result, strides, column_axis);
  if (!rows) return std::nullopt;
  return Operand{operand.as<float>(), *rows, result[column_axis] == 1 ? 1 : strides[column_axis]};
}

}  // namespace

void Contraction::infer_types(Inference& node) const {
  for (size_t input = 0; input < node.inputs.size(); ++input) node.expect_type(input, kFloat32);
  node.out().type = ElementType::Float;
}

OperatorPtr Contraction::with_epilogue(Epilogue epilogue) const {
  std::shared_ptr<Contraction> fused = copy();
  fused->epilogue_ = std::move(epilogue);
  fused->has_epilogue_ = true;
  return fused;
}

void Contraction::check_epilogue(const Inference& node) const {
  for (size_t input = own_inputs_; input < node.inputs.size(); ++input)
    check_broadcasts_to(node.shape(input), *node.out().shape, "an operand");
}

void Contraction::arrange_epilogue(Arrangement& node, size_t column_axis) const {
  for (size_t input = own_inputs_; input < node.inputs.size(); ++input) {
    if (input == epilogue_.bias) {
      node.require_dense(input);
      continue;
    }
    const std::optional<Operand> matrix = as_matrix(node.in(input), node.out().shape, column_axis);
    const bool is_addend = input == epilogue_.addend;
    if (!matrix || (is_addend && matrix->column_stride != 1)) node.require_like_output(input);
    if (is_addend) node.overwritable.push_back(input);
  }
}

BoundEpilogue::BoundEpilogue(const Contraction& op, const Ports<Tensor>& node, size_t column_axis,
                             const float* own_bias)
    : finish_{.bias = own_bias, .low = op.epilogue().low, .high = op.epilogue().high}, program_(op.epilogue().program) {
  const Epilogue& epilogue = op.epilogue();
  const auto matrix = [&](size_t input) { return *as_matrix(node.in(input), node.out().shape, column_axis); };
  if (epilogue.bias) finish_.bias = node.in(*epilogue.bias).as<float>();
  if (epilogue.addend) {
    const Operand addend = matrix(*epilogue.addend);
    finish_.addend = addend.data;
    finish_.addend_stride = addend.row_stride;
  }
  for (size_t input = epilogue.first_operand; has_program() && input < node.inputs.size(); ++input)
    operands_[operand_count_++] = matrix(input);
}

double BoundEpilogue::program_cycles_per_element() const { return has_program() ? cycles_per_element(program_) : 0; }

void BoundEpilogue::run_program(float* block, int64_t stride, int64_t row, int64_t rows, Range columns,
                                int64_t row_step) const {
  if (!has_program()) return;
  Operand operands[kProgramInputs];
  operands[0] = {block, stride, 1};
  bool is_one_row = stride == columns.size();
  for (size_t i = 1; i < operand_count_; ++i) {
    const Operand& whole = operands_[i];
    operands[i] = {whole.data + row * whole.row_stride + columns.begin * whole.column_stride,
                   whole.row_stride * row_step, whole.column_stride};
    is_one_row = is_one_row && operands[i].row_stride == operands[i].column_stride * columns.size();
  }
  kernels().run_program(program_.data(), static_cast<int>(program_.size()), operands, is_one_row ? 1 : rows,
                        is_one_row ? rows * columns.size() : columns.size(), block, stride);
}

}  // namespace ortolan::engine
