#include "graph/operator.h"

#include "base/limits.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// No list of sizes, axes or scales is longer. A broadcast constant could otherwise ask for any amount of memory.
constexpr int64_t kLongestList = 1 << 20;

const Tensor* readable_list(const Fact& fact) {
  fact.was_asked = true;
  if (fact.data == nullptr || fact.data->packed) return nullptr;
  check(fact.data->count() <= kLongestList, "expected a list of at most {} numbers, but got {}", kLongestList,
        fact.data->count());
  return fact.data;
}

}  // namespace

std::optional<Dims> Inference::elements(size_t input) const {
  if (in(input).elements) return in(input).elements;
  const std::optional<Shape> values = integers(input);
  return values ? std::optional(Dims(values->begin(), values->end())) : std::nullopt;
}

std::optional<Shape> Inference::integers(size_t input) const {
  if (in(input).elements) return to_constants(*in(input).elements);
  const Tensor* data = readable_list(in(input));
  if (data == nullptr) return std::nullopt;
  const std::vector<int64_t> values = to_vector<int64_t>(*data);
  return Shape(values.begin(), values.end());
}

std::optional<std::vector<double>> Inference::numbers(size_t input) const {
  const Tensor* data = readable_list(in(input));
  return data ? std::optional(to_vector<double>(*data)) : std::nullopt;
}

void Inference::expect_type(size_t input, TypeSet allowed) const {
  if (!has(input)) return;
  check(allowed.contains(in(input).type), ErrorCode::InvalidGraph, "input {} has the type {}, but must be {}", input,
        in(input).type, allowed);
}

void Inference::expect_same_type(size_t input, size_t other) const {
  if (!has(input)) return;
  check(in(input).type == in(other).type, ErrorCode::InvalidGraph,
        "input {} has the type {}, but must be {} like input {}", input, in(input).type, in(other).type, other);
}

void Inference::expect_rank(size_t input, size_t least, size_t most) const {
  if (!has(input) || (in(input).rank() >= least && in(input).rank() <= most)) return;
  const std::string ranks = least == most           ? to_text(least)
                            : most >= limits::kRank ? format("at least {}", least)
                                                    : format("{} to {}", least, most);
  fail(ErrorCode::InvalidArgument, "input {} has the shape {}, but its rank must be {}", input, shape(input), ranks);
}

void Inference::expect_shape(size_t input, const Dims& wanted) const {
  if (!has(input)) return;
  check(std::ranges::equal(shape(input), wanted, std::not_fn(differ)), "input {} has the shape {}, but must have {}",
        input, shape(input), wanted);
}

void Inference::expect_scalar(size_t input) const {
  if (!has(input)) return;
  check(!differ(product(shape(input)), 1), "input {} has the shape {}, but must be a scalar", input, shape(input));
}

void Arrangement::require_dense(size_t input) {
  if (has(input) && !in(input).packed && !in(input).is_dense())
    copies.push_back({input, in(input).shape, dense_strides(in(input).shape)});
}

void Arrangement::require_order(size_t input, const Axes& order) {
  Strides strides = dense_strides(in(input).shape, order);
  if (!same_layout(in(input).shape, in(input).strides, strides))
    copies.push_back({input, in(input).shape, std::move(strides)});
}

void Arrangement::require_rows(size_t input, size_t column_axis) {
  const Tensor& x = in(input);
  if ((x.shape[column_axis] <= 1 || x.strides[column_axis] == 1) && row_stride(x.shape, x.strides, column_axis)) return;
  require_order(input, with_innermost(x.rank(), column_axis));
}

void Arrangement::view(Strides strides, int64_t offset) {
  Tensor& output = out(view_offsets.size());
  output.strides = std::move(strides);
  view_offsets.push_back(output.count() == 0 ? 0 : offset);
}

Tensor& Execution::allocate_output(size_t output, const Shape& shape) const {
  Tensor& tensor = out(output);
  if (tensor.owner.use_count() == 1 && tensor.shape == shape) return tensor;  // left from the run before
  tensor = Tensor::borrow(tensor.type, shape, nullptr);
  tensor.owner = scratch.allocator ? scratch.allocator->allocate(tensor.bytes()) : allocate_recycled(tensor.bytes());
  tensor.data = tensor.owner.get();
  return tensor;
}

int64_t Execution::integer(size_t input) const {
  int64_t value = 0;
  widen(in(input).type, in(input).data, 1, 1, &value);
  return value;
}

double Execution::number(size_t input) const {
  double value = 0;
  widen(in(input).type, in(input).data, 1, 1, &value);
  return value;
}

void Operator::infer_types(Inference& node) const {
  for (Fact* output : node.outputs) output->type = node.in(0).type;
}

void Operator::arrange(Arrangement& node) const {
  for (size_t input = 0; input < node.inputs.size(); ++input) node.require_dense(input);
}

void apply_shape_rule(const Operator& op, Inference& node) {
  for (Fact* output : node.outputs) {
    *output = {.type = output->type, .container = output->container};
    if (output->type == ElementType::Container) output->shape.emplace();
  }
  if (std::ranges::any_of(node.inputs, [](const Fact* input) { return input && !input->shape; })) return;
  op.infer_shapes(node);
  for (Fact* output : node.outputs) {
    if (!output->shape) output->elements.reset();
    if (!output->shape) continue;
    check(output->rank() <= limits::kRank, "a rank of {} is past the limit of {}", output->rank(), limits::kRank);
    for (const Dim& dim : *output->shape)
      check(!dim.is_constant() || dim.value() >= 0, "the output shape {} has a negative dimension", *output->shape);
    if (output->elements && !output->can_have_elements()) output->elements.reset();
  }
}

bool adopt_shape(const Fact& fact, Tensor& tensor) {
  tensor.type = fact.type;
  const std::optional<Shape> shape = fact.shape ? to_constants(*fact.shape) : std::nullopt;
  if (shape) tensor = Tensor::borrow(fact.type, *shape, nullptr);
  return shape.has_value();
}

}  // namespace ortolan::engine
