#include "ops/control/opaque.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/strings.h"

namespace ortolan::engine {
namespace {

// Piles tensors of one shape up along a new first axis.
class Stack {
 public:
  void push(const Tensor& item, int64_t expected, Execution& node) {
    if (size_ == 0) item_shape_ = item.shape;
    check(item.shape == item_shape_, "a scan output changes its shape from {} to {}", item_shape_, item.shape);
    if (size_ == 0 || size_ == all_.shape[0]) {
      Shape shape = item.shape;
      shape.insert(0, std::max(2 * size_, expected));
      const Tensor smaller = std::exchange(all_, Tensor::allocate(item.type, shape));
      if (size_ > 0) std::copy_n(smaller.data, smaller.bytes(), all_.data);
    }
    std::byte* to = all_.data + size_++ * item.bytes();
    std::copy_n(item.data, item.bytes(), to);
    if (item.type != ElementType::String) return;
    const std::span<std::string> texts = point_at(node.scratch.take_texts(item.count()), reinterpret_cast<String*>(to));
    std::ranges::transform(item.elements<String>(), texts.begin(), &String::view);
  }

  // Without any item, a dimension that was not known at load is zero.
  Tensor take(const Fact& fact) && {
    if (size_ > 0) {
      all_.shape[0] = size_;
      return std::move(all_);
    }
    Shape shape;
    for (const Dim& dim : fact.shape.value_or(Dims{0})) shape.push_back(dim.is_constant() ? dim.value() : 0);
    return Tensor::allocate(fact.type, shape);
  }

 private:
  Tensor all_;
  Shape item_shape_;
  int64_t size_ = 0;
};

// The body's inputs and outputs are, in order: `control` of them for the loop itself, the carried values, and then
// slices and captured values going in, and items to be stacked coming out.
struct LoopBody {
  BodyPtr body;
  std::vector<Value*> captures;
  size_t carried;
  std::vector<Fact> results;
};

// One run of a loop.
class Iterations {
 public:
  Iterations(const LoopBody& loop, size_t control_inputs, size_t control_outputs,
             std::span<const Tensor* const> operands)
      : inputs(control_inputs),
        loop_(loop),
        first_input_(control_inputs),
        first_output_(control_outputs),
        stacks_(loop.results.size() - loop.carried) {
    inputs.insert(inputs.end(), operands.begin(), operands.end());
    for (size_t side = 0; side < 2; ++side) {
      values_[side].resize(control_outputs + loop.results.size());
      for (Tensor& value : values_[side]) ports_[side].push_back(&value);
    }
  }

  // The body writes to two sets of tensors in turn, so that it can read one while it fills the other.
  const Tensor& step(int64_t expected_steps, Execution& node) {
    const std::vector<Tensor*>& outputs = ports_[steps_++ % 2];
    loop_.body->run(inputs, outputs, node);
    std::copy_n(outputs.begin() + first_output_, loop_.carried, inputs.begin() + first_input_);
    for (size_t i = 0; i < stacks_.size(); ++i)
      stacks_[i].push(*outputs[first_output_ + loop_.carried + i], expected_steps, node);
    return *outputs[0];
  }

  Tensor result(size_t index, Team& team) {
    if (index >= loop_.carried) return std::move(stacks_[index - loop_.carried]).take(loop_.results[index]);
    return steps_ == 0 ? dense_copy(*inputs[first_input_ + index], team) : *inputs[first_input_ + index];
  }

  std::vector<const Tensor*> inputs;

 private:
  const LoopBody& loop_;
  size_t first_input_;
  size_t first_output_;
  std::array<std::vector<Tensor>, 2> values_;
  std::array<std::vector<Tensor*>, 2> ports_;
  std::vector<Stack> stacks_;
  int64_t steps_ = 0;
};

class Looping : public Opaque {
 public:
  Looping(std::string_view name, const std::vector<Fact>& results, LoopBody loop)
      : Opaque(name, results), loop_(std::move(loop)) {
    loop_.captures.clear();
  }

  bool is_repeatable() const final { return false; }

 protected:
  LoopBody loop_;
};

// The inputs are the trip count, the condition, the carried values and the captured ones.
class Loop final : public Looping {
 public:
  Loop(const LoopBody& loop, std::array<Shape, 2> control_shapes)
      : Looping("Loop", loop.results, loop), control_shapes_(std::move(control_shapes)) {}

  void run(Execution& node) const override {
    const int64_t trips = node.has(0) ? only_integer(node.in(0), "the trip count") : INT64_MAX;
    bool goes_on = !node.has(1) || only_integer(node.in(1), "the condition") != 0;
    const bool heeds_condition = node.has(1) || !node.has(0);
    int64_t trip = 0;
    const Tensor counter = Tensor::borrow(ElementType::Int64, control_shapes_[0], &trip);
    const Tensor condition = Tensor::borrow(ElementType::Bool, control_shapes_[1], &goes_on);
    Iterations iterations(loop_, 2, 1, node.inputs.subspan(2));
    iterations.inputs[0] = &counter;
    iterations.inputs[1] = &condition;
    for (; trip < trips && goes_on; ++trip) {
      const Tensor& verdict = iterations.step(std::min<int64_t>(trips, 8), node);
      goes_on = !heeds_condition || only_integer(verdict, "the body's condition") != 0;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) node.out(i) = iterations.result(i, node.team);
  }

 private:
  std::array<Shape, 2> control_shapes_;
};

Tensor item_of(const Tensor& all, int64_t index) {
  return all.view({all.shape.begin() + 1, all.shape.end()}, {all.strides.begin() + 1, all.strides.end()},
                  index * all.strides[0]);
}

// The size of the first axis, which all must share.
int64_t common_length(std::span<const Tensor* const> tensors) {
  for (const Tensor* tensor : tensors) {
    check(tensor->rank() > 0 && tensors[0]->rank() > 0 && tensor->shape[0] == tensors[0]->shape[0],
          "inputs of the shapes {} and {} cannot be scanned together", tensors[0]->shape, tensor->shape);
  }
  return tensors[0]->shape[0];
}

// The inputs are optional lengths, the carried values, those that are scanned along their first axis, and the captured
// ones.
class Scan final : public Looping {
 public:
  // In opset 8, each value has a batch axis before all others.
  Scan(const std::vector<Fact>& results, const LoopBody& loop, Shape is_reversed, bool is_batched)
      : Looping("Scan", results, loop), is_reversed_(std::move(is_reversed)), is_batched_(is_batched) {}

  void run(Execution& node) const override {
    const auto operands = node.inputs.subspan(1);
    if (is_batched_) return run_batch(operands, node);
    std::vector<Tensor> results =
        scan(operands, common_length(operands.subspan(loop_.carried, is_reversed_.size())), node);
    for (size_t i = 0; i < results.size(); ++i) node.out(i) = std::move(results[i]);
  }

 private:
  std::vector<Tensor> scan(std::span<const Tensor* const> operands, int64_t steps, Execution& node) const {
    Iterations iterations(loop_, 0, 0, operands);
    std::vector<Tensor> slices(is_reversed_.size());
    for (int64_t step = 0; step < steps; ++step) {
      for (size_t i = 0; i < slices.size(); ++i) {
        slices[i] = item_of(*operands[loop_.carried + i], is_reversed_[i] != 0 ? steps - 1 - step : step);
        iterations.inputs[loop_.carried + i] = &slices[i];
      }
      iterations.step(steps, node);
    }
    std::vector<Tensor> results(loop_.results.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = iterations.result(i, node.team);
    return results;
  }

  void run_batch(std::span<const Tensor* const> operands, Execution& node) const {
    std::vector<Tensor> entries(loop_.carried + is_reversed_.size());
    const int64_t batch = common_length(operands.first(entries.size()));
    const std::vector<int64_t> lengths = node.has(0) ? to_vector<int64_t>(node.in(0)) : std::vector<int64_t>();
    check(!node.has(0) || std::ssize(lengths) == batch, "there are {} lengths for a batch of {}", lengths.size(),
          batch);
    std::vector<const Tensor*> inputs(operands.begin(), operands.end());
    std::vector<Stack> stacks(node.outputs.size());
    for (int64_t entry = 0; entry < batch; ++entry) {
      for (size_t i = 0; i < entries.size(); ++i) inputs[i] = &(entries[i] = item_of(*operands[i], entry));
      const int64_t most = common_length(std::span(inputs).subspan(loop_.carried, is_reversed_.size()));
      const int64_t steps = node.has(0) ? lengths[entry] : most;
      check(!node.has(0) || (steps >= 1 && steps <= most), "the length {} is out of range for {} steps", steps, most);
      std::vector<Tensor> results = scan(inputs, steps, node);
      for (size_t i = 0; i < results.size(); ++i) {
        if (i >= loop_.carried) {
          Shape shape = results[i].shape;
          shape[0] = most;
          const Tensor unpadded = std::exchange(results[i], Tensor::zeros(results[i].type, shape));
          std::copy_n(unpadded.data, unpadded.bytes(), results[i].data);
        }
        stacks[i].push(results[i], batch, node);
      }
    }
    for (size_t i = 0; i < stacks.size(); ++i) node.out(i) = std::move(stacks[i]).take(results()[i]);
  }

  Shape is_reversed_;
  bool is_batched_;
};

// The inputs are sequences, tensors and captured values. The body gets one item of each sequence at a time.
class SequenceMap final : public Looping {
 public:
  SequenceMap(const LoopBody& loop, size_t operands)
      : Looping("SequenceMap", loop.results, loop), operands_(operands) {}

  void run(Execution& node) const override {
    const size_t length = Container::of(node.in(0)).items().size();
    std::vector<const Tensor*> inputs(node.inputs.begin(), node.inputs.end());
    std::vector<std::vector<Tensor>> results(node.outputs.size(), std::vector<Tensor>(length));
    std::vector<Tensor*> outputs(results.size());
    for (size_t i = 0; i < operands_; ++i) {
      const size_t own = node.in(i).type == ElementType::Container ? Container::of(node.in(i)).items().size() : length;
      check(own == length, "input {} has {} items, but input 0 has {}", i, own, length);
    }
    for (size_t item = 0; item < length; ++item) {
      for (size_t i = 0; i < operands_; ++i) {
        if (node.in(i).type == ElementType::Container) inputs[i] = &Container::of(node.in(i)).items()[item];
      }
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = &results[i][item];
      loop_.body->run(inputs, outputs, node);
    }
    for (size_t i = 0; i < results.size(); ++i) node.out(i) = Container(std::move(results[i])).boxed();
  }

 private:
  size_t operands_;
};

Fact with_new_first_axis(const Fact& item) {
  check(item.type != ElementType::Container, ErrorCode::InvalidGraph, "a scan output is {}, but must be a tensor",
        item.container);
  Fact all = common_fact(item, item);
  if (all.shape) all.shape->insert(all.shape->begin(), Dim::unknown());
  return all;
}

Fact without_first_axes(const Fact& all, size_t count) {
  if (!all.shape) return all;
  check(all.rank() >= count, "an input of the shape {} cannot be scanned", *all.shape);
  return {.type = all.type, .shape = Dims(all.shape->begin() + count, all.shape->end())};
}

// A carried value may change its shape from one trip to the next. The body is lowered for what holds at the start, and
// again for less until its results keep to that.
LoopBody lower_body(Lowering& node, std::vector<Fact> parameters, size_t control_inputs, size_t carried) {
  const size_t control_outputs = control_inputs / 2;
  const ModelGraph& source = node.subgraph("body");
  check(source.outputs.size() == control_outputs + node.output_count() && node.output_count() >= carried,
        ErrorCode::InvalidGraph, "it has {} outputs and {} carried values, but its body has {} outputs",
        node.output_count(), carried, source.outputs.size());
  for (Fact& parameter : parameters) parameter = common_fact(parameter, parameter);
  const auto is_as_loose = [](const Fact& a, const Fact& b) {
    const auto same = [](const Dim& x, const Dim& y) { return x.is_constant() == y.is_constant(); };
    return a.container == b.container && a.shape.has_value() == b.shape.has_value() &&
           (!a.shape || std::ranges::equal(*a.shape, *b.shape, same));
  };
  for (;;) {
    Subgraph body = node.scope.lower(source, parameters);
    const auto outputs = std::span(body.graph.outputs()).subspan(control_outputs);
    check(control_outputs == 0 || body.graph.outputs()[0]->fact.type == ElementType::Bool, ErrorCode::InvalidGraph,
          "the body's condition must be bool");
    bool is_settled = true;
    std::vector<Fact> results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i >= carried) {
        results.push_back(with_new_first_axis(outputs[i]->fact));
        continue;
      }
      Fact& parameter = parameters[control_inputs + i];
      results.push_back(common_fact(parameter, outputs[i]->fact));
      is_settled = is_as_loose(std::exchange(parameter, results.back()), results.back()) && is_settled;
    }
    if (is_settled)
      return {node.scope.compile(std::move(body.graph)), std::move(body.captures), carried, std::move(results)};
  }
}

std::vector<Value*> with_captures(std::vector<Value*> inputs, const LoopBody& loop) {
  inputs.insert(inputs.end(), loop.captures.begin(), loop.captures.end());
  return inputs;
}

void lower_loop(Lowering& node) {
  std::vector<Value*> inputs = node.inputs();
  inputs.resize(std::max<size_t>(inputs.size(), 2));
  const std::vector<ValueInfo>& declared = node.subgraph("body").inputs;
  std::array<Shape, 2> control_shapes;
  std::vector<Fact> parameters;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check(i < 2 || inputs[i], ErrorCode::InvalidGraph, "input {} is missing", i);
    if (i >= 2) {
      parameters.push_back(inputs[i]->fact);
      continue;
    }
    const ElementType type = i == 0 ? ElementType::Int64 : ElementType::Bool;
    check(!inputs[i] || inputs[i]->fact.type == type, ErrorCode::InvalidGraph, "input {} must have the type {}", i,
          type);
    // Some exporters declare these two as lists of one.
    if (i < declared.size() && declared[i].shape && declared[i].shape->size() == 1) control_shapes[i] = {1};
    parameters.push_back({.type = type, .shape = Dims(control_shapes[i].size(), 1)});
  }
  const LoopBody loop = lower_body(node, parameters, 2, inputs.size() - 2);
  node.finish(std::make_shared<Loop>(loop, control_shapes), with_captures(inputs, loop));
}

void lower_scan(Lowering& node) {
  const bool is_batched = node.opset() < 9;
  std::vector<Value*> inputs = node.inputs();
  if (!is_batched) inputs.insert(inputs.begin(), nullptr);
  const auto scanned = static_cast<size_t>(node.count("num_scan_inputs"));
  check(scanned < inputs.size() && std::all_of(inputs.begin() + 1, inputs.end(), std::identity()),
        ErrorCode::InvalidGraph, "it lacks some of its {} scan inputs", scanned);
  const size_t carried = inputs.size() - 1 - scanned;
  const auto list_of = [&](std::string_view attribute, size_t length) {
    const Shape list = node.list(attribute);
    check(list.empty() || list.size() == length, ErrorCode::InvalidGraph, "{} is {}, but must have {} entries",
          attribute, list, length);
    return list.empty() ? Shape(length, 0) : list;
  };
  const Shape input_axes = list_of("scan_input_axes", scanned);
  std::vector<Fact> parameters;
  for (size_t i = 0; i + 1 < inputs.size(); ++i) {
    Value*& input = inputs[i + 1];
    if (i >= carried && input_axes[i - carried] != 0) input = move_axis(node, input, input_axes[i - carried], 0);
    parameters.push_back(without_first_axes(input->fact, (is_batched ? 1 : 0) + (i >= carried ? 1 : 0)));
  }
  const LoopBody loop = lower_body(node, parameters, 0, carried);
  std::vector<Fact> results = loop.results;
  if (is_batched) std::ranges::transform(results, results.begin(), with_new_first_axis);
  node.finish(std::make_shared<Scan>(results, loop,
                                     list_of(is_batched ? "directions" : "scan_input_directions", scanned), is_batched),
              with_captures(inputs, loop));
  const Shape output_axes = list_of("scan_output_axes", results.size() - carried);
  const Shape is_prepended = list_of("scan_output_directions", output_axes.size());
  for (size_t i = 0; i < output_axes.size(); ++i) {
    Value*& output = node.results[carried + i];
    if (is_prepended[i] != 0) output = slice(node, output, 0, -1, INT64_MIN, -1);
    if (output_axes[i] != 0) output = move_axis(node, output, 0, output_axes[i]);
  }
}

void lower_sequence_map(Lowering& node) {
  std::vector<Fact> parameters;
  for (const Value* input : node.inputs()) {
    const ContainerType& type = input->fact.container;
    const bool is_sequence = type.is_sequence && !type.is_optional && type.key == ElementType::Undefined;
    check(is_sequence || (!parameters.empty() && input->fact.type != ElementType::Container), ErrorCode::InvalidGraph,
          "input {} is {}, but must be a sequence of tensors", parameters.size(), describe_type(input->fact));
    parameters.push_back(is_sequence ? tensor_fact(type.element, type.item_rank) : input->fact);
  }
  LoopBody loop = lower_body(node, parameters, 0, 0);
  for (Fact& result : loop.results) {
    const auto item_rank = static_cast<int8_t>(result.shape ? rank_of(result) - 1 : ContainerType::kAnyRank);
    result = container_fact({.is_sequence = true, .element = result.type, .item_rank = item_rank});
  }
  node.finish(std::make_shared<SequenceMap>(loop, parameters.size()), with_captures(node.inputs(), loop));
}

constexpr OperatorEntry kEntries[] = {
    {"Loop", 0, kAny, lower_loop, kAnyValue, kAny},
    {"Scan", 0, kAny, lower_scan, kExact, kAny},
    {"SequenceMap", 1, kAny, lower_sequence_map, kAnyValue, kAny},
};

}  // namespace

OperatorEntries loop_operators() { return kEntries; }

}  // namespace ortolan::engine
