#include "graph/evaluate.h"

#include "base/limits.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

// For a tensor that is dense in any order.
Tensor owning_its_text(const Tensor& tensor, Team& team) {
  if (tensor.type != ElementType::String) return tensor;
  Tensor result = dense_copy(tensor.view({tensor.count()}, {1}), team);
  result.shape = tensor.shape;
  result.strides = tensor.strides;
  return result;
}

Tensor copy_as(const Tensor& source, const Shape& shape, const Strides& strides, Team& team) {
  Tensor result = Tensor::allocate(source.type, shape);
  result.strides = strides;
  copy(source, result, team);
  return owning_its_text(result, team);
}

}  // namespace

std::optional<std::vector<Tensor>> evaluate(const Node& node, Team& team, int64_t& bytes_left) {
  if (!node.op->is_repeatable() || node.op->allocates_outputs()) return std::nullopt;
  std::vector<Tensor> inputs(node.inputs.size());
  std::vector<Tensor> outputs(node.outputs.size());
  std::vector<const Tensor*> input_ports;
  std::vector<Tensor*> output_ports;
  int64_t budget = limits::kFoldingGrowthBytes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    input_ports.push_back(node.inputs[i] ? &(inputs[i] = *node.inputs[i]->constant) : nullptr);
    if (node.inputs[i]) budget += 4 * inputs[i].distinct_count() * element_size(inputs[i].type);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!adopt_shape(node.outputs[i]->fact, outputs[i])) return std::nullopt;
    output_ports.push_back(&outputs[i]);
  }

  const std::vector<const Fact*> facts = node.input_facts();
  Assumptions none;
  const Inference inference{{facts, {}}, none};
  Arrangement arrangement{{input_ports, output_ports}, inference};
  node.op->arrange(arrangement);
  const bool is_view = !arrangement.view_offsets.empty();
  const int64_t allowed = budget = std::min(budget, bytes_left);
  // Repetitions take no memory, but reading them takes time.
  const auto is_endless = [&](const Tensor* input) {
    return input && input->distinct_count() < input->count() && input->bytes() > allowed;
  };
  if (!is_view && std::ranges::any_of(input_ports, is_endless)) return std::nullopt;
  for (const auto& [input, shape, strides] : arrangement.copies) {
    if ((budget -= element_count(shape) * element_size(inputs[input].type)) < 0) return std::nullopt;
    inputs[input] = copy_as(inputs[input], shape, strides, team);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_view && (budget -= outputs[i].bytes()) < 0) return std::nullopt;
    outputs[i].owner = is_view ? inputs[0].owner : allocate(outputs[i].bytes());
    outputs[i].data =
        is_view ? inputs[0].data + arrangement.view_offsets[i] * element_size(inputs[0].type) : outputs[i].owner.get();
  }
  bytes_left -= allowed - budget;
  if (is_view || std::ranges::all_of(outputs, [](const Tensor& t) { return t.count() == 0; })) return outputs;

  for (Tensor& input : inputs) {
    if (input.data == nullptr || reinterpret_cast<uintptr_t>(input.data) % element_size(input.type) == 0) continue;
    // Straight from a file. Copying the span that the strides cover keeps the layout that the operator agreed to.
    const Range extent = input.extent();
    const Tensor aligned = dense_copy(input.view({extent.size()}, {1}, extent.begin), team);
    input.owner = aligned.owner;
    input.data = aligned.view(input.shape, input.strides, -extent.begin).data;
  }
  Scratch scratch;
  Execution execution{{input_ports, output_ports}, team, scratch};
  node.op->run(execution);
  for (Tensor& output : outputs) output = owning_its_text(output, team);
  return outputs;
}

}  // namespace ortolan::engine
