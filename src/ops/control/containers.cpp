#include "graph/declared_types.h"
#include "ops/control/opaque.h"
#include "ops/movement/indexing.h"
#include "ops/registry.h"
#include "tensor/copy.h"

// Sequences and optionals.
namespace ortolan::engine {
namespace {

// The number of items, or with a bool result whether an optional has a value.
class Measure final : public Operator {
 public:
  Measure(std::string_view name, ElementType result) : Operator(name), result_(result) {}

  void infer_types(Inference& node) const override { node.out().type = result_; }
  void infer_shapes(Inference& node) const override { node.out().shape.emplace(); }

  void run(Execution& node) const override {
    const Tensor& value = node.in(0);
    const int64_t size = value.data == nullptr          ? 0
                         : result_ == ElementType::Bool ? 1
                                                        : std::ssize(Container::of(value).items());
    narrow(&size, 1, result_, node.out().data);
  }

 private:
  ElementType result_;
};

std::span<const Tensor> items_of(const Tensor& container) {
  check(container.data != nullptr, "the optional has no value");
  return Container::of(container).items();
}

ContainerType sequence_input(const Lowering& node) {
  ContainerType type = node.input(0)->fact.container;
  check(type.is_sequence && type.key == ElementType::Undefined, ErrorCode::InvalidGraph,
        "input 0 is {}, but must be a sequence of tensors", describe_type(node.input(0)->fact));
  type.is_optional = false;
  return type;
}

const Fact& tensor_input(const Lowering& node, size_t input) {
  const Fact& fact = node.input(input)->fact;
  check(fact.type != ElementType::Container, ErrorCode::InvalidGraph, "input {} is {}, but must be a tensor", input,
        fact.container);
  return fact;
}

void admit_item(const Lowering& node, size_t input, ContainerType& sequence) {
  const Fact& item = tensor_input(node, input);
  check(item.type == sequence.element, ErrorCode::InvalidGraph, "input {} has the type {}, but the sequence holds {}",
        input, item.type, sequence.element);
  sequence.admit_rank(rank_of(item));
}

ContainerType empty_sequence(ElementType element) {
  return {.is_sequence = true, .element = element, .item_rank = ContainerType::kNoItems};
}

void finish_with_copies(Lowering& node, std::string_view name, const ContainerType& type) {
  finish_opaque(node, name, container_fact(type), [](Execution& run) {
    std::vector<Tensor> items;
    items.reserve(run.inputs.size());
    for (const Tensor* input : run.inputs) items.push_back(dense_copy(*input, run.team));
    return Container(std::move(items)).boxed();
  });
}

void lower_construct(Lowering& node) {
  ContainerType type = empty_sequence(node.type());
  for (size_t input = 0; input < node.inputs().size(); ++input) admit_item(node, input, type);
  finish_with_copies(node, "SequenceConstruct", type);
}

void lower_insert(Lowering& node) {
  ContainerType type = sequence_input(node);
  admit_item(node, 1, type);
  finish_opaque(node, "SequenceInsert", container_fact(type), [](Execution& run) {
    const std::span<const Tensor> before = items_of(run.in(0));
    const int64_t size = std::ssize(before);
    const int64_t position = run.has(2) ? only_integer(run.in(2), "the position") : size;
    if (position == size) return Container::of(run.in(0)).with_last(dense_copy(run.in(1), run.team)).boxed();
    std::vector<Tensor> items(before.begin(), before.end());
    items.insert(items.begin() + checked_index(position, size), dense_copy(run.in(1), run.team));
    return Container(std::move(items)).boxed();
  });
}

void lower_erase(Lowering& node) {
  finish_opaque(node, "SequenceErase", container_fact(sequence_input(node)), [](Execution& run) {
    const std::span<const Tensor> before = items_of(run.in(0));
    std::vector<Tensor> items(before.begin(), before.end());
    items.erase(items.begin() +
                checked_index(run.has(1) ? only_integer(run.in(1), "the position") : -1, std::ssize(items)));
    return Container(std::move(items)).boxed();
  });
}

void lower_at(Lowering& node) {
  const ContainerType type = sequence_input(node);
  finish_opaque(node, "SequenceAt", tensor_fact(type.element, type.item_rank), [](Execution& run) {
    const std::span<const Tensor> items = items_of(run.in(0));
    return items[checked_index(only_integer(run.in(1), "the position"), std::ssize(items))];
  });
}

void lower_length(Lowering& node) {
  sequence_input(node);
  node.finish(std::make_shared<Measure>("SequenceLength", ElementType::Int64));
}

void lower_split(Lowering& node) {
  const bool drops_axis = !node.input(1) && !node.flag("keepdims", true);
  ContainerType type = empty_sequence(node.type());
  const int8_t rank = rank_of(node.input(0)->fact);
  type.item_rank = static_cast<int8_t>(drops_axis && rank > 0 ? rank - 1 : rank);
  finish_opaque(
      node, "SplitToSequence", container_fact(type), [drops_axis, stated = node.integer("axis", 0)](Execution& run) {
        const Tensor& x = run.in(0);
        const size_t axis = checked_axis(stated, x.rank());
        const bool is_listed = run.has(1) && run.in(1).rank() > 0;
        const std::vector<int64_t> sizes = run.has(1) ? to_vector<int64_t>(run.in(1)) : std::vector<int64_t>{1};
        const auto expect = [&](bool holds) {
          check(holds, "axis {} of the shape {} cannot be split into the sizes {}", axis, x.shape, sizes);
        };
        std::vector<Tensor> items;
        int64_t rest = x.shape[axis];
        expect(is_listed || sizes[0] > 0);
        while (is_listed ? items.size() < sizes.size() : rest > 0) {
          const int64_t size = is_listed ? sizes[items.size()] : std::min(sizes[0], rest);
          expect(size >= 0 && size <= rest);
          Tensor part = x.slice(axis, x.shape[axis] - rest, size);
          rest -= size;
          if (drops_axis) part.shape.erase(axis), part.strides.erase(axis);
          items.push_back(dense_copy(part, run.team));
        }
        expect(rest == 0);
        return Container(std::move(items)).boxed();
      });
}

void lower_concat(Lowering& node) {
  const ContainerType type = sequence_input(node);
  const bool adds_axis = node.flag("new_axis");
  const Fact result = tensor_fact(type.element, type.item_rank + (adds_axis && type.item_rank >= 0 ? 1 : 0));
  finish_opaque(node, "ConcatFromSequence", result, [adds_axis, stated = node.get<int64_t>("axis")](Execution& run) {
    const std::span<const Tensor> items = items_of(run.in(0));
    check(!items.empty(), "the sequence is empty");
    const size_t axis = checked_axis(stated, items[0].rank() + (adds_axis ? 1 : 0));
    std::vector<Tensor> parts(items.begin(), items.end());
    Shape shape;
    for (Tensor& part : parts) {
      const Shape own = part.shape;
      bool fits = part.rank() == items[0].rank();
      if (fits && adds_axis) part.shape.insert(axis, 1), part.strides.insert(axis, 0);
      for (size_t a = 0; fits && a < shape.size(); ++a) fits = a == axis || shape[a] == part.shape[a];
      check(fits, "items of the shapes {} and {} cannot be joined along axis {}", items[0].shape, own, axis);
      const int64_t before = shape.empty() ? 0 : shape[axis];
      shape = part.shape;
      shape[axis] = checked_add(before, shape[axis]);
    }
    const Tensor joined = Tensor::allocate(items[0].type, shape);
    int64_t first = 0;
    for (const Tensor& part : parts)
      copy(part, joined.slice(axis, std::exchange(first, first + part.shape[axis]), part.shape[axis]), run.team);
    return joined.type == ElementType::String ? dense_copy(joined) : joined;
  });
}

void lower_optional(Lowering& node) {
  const Fact content = node.input(0) ? node.input(0)->fact : fact_of(node.get<ValueInfo>("type"));
  ContainerType type = content.type == ElementType::Container
                           ? content.container
                           : ContainerType{.element = content.type, .item_rank = rank_of(content)};
  type.is_optional = true;
  if (!node.input(0)) type.item_rank = ContainerType::kNoItems;
  if (node.input(0) && content.type != ElementType::Container) return finish_with_copies(node, "Optional", type);
  finish_opaque(node, "Optional", container_fact(type),
                [](Execution& run) { return run.has(0) ? dense_copy(run.in(0), run.team) : Container::none(); });
}

void lower_has_element(Lowering& node) {
  if (node.input(0) && node.input(0)->fact.container.is_optional)
    return node.finish(std::make_shared<Measure>("OptionalHasElement", ElementType::Bool));
  node.finish({node.scalar(ElementType::Bool, node.input(0) ? 1 : 0)});
}

void lower_get_element(Lowering& node) {
  ContainerType type = node.input(0)->fact.container;
  if (!std::exchange(type.is_optional, false)) return node.finish(node.inputs());
  const bool is_tensor = !type.is_sequence && !type.is_map();
  finish_opaque(node, "OptionalGetElement",
                is_tensor ? tensor_fact(type.element, type.item_rank) : container_fact(type),
                [is_tensor](Execution& run) {
                  const std::span<const Tensor> items = items_of(run.in(0));
                  return is_tensor ? items[0] : dense_copy(run.in(0), run.team);
                });
}

constexpr OperatorEntry kEntries[] = {
    {"SequenceEmpty", 0, 0,
     [](Lowering& node) {
       finish_with_copies(node, "SequenceEmpty", empty_sequence(node.element_type("dtype", ElementType::Float)));
     }},
    {"SequenceConstruct", 1, kAny, lower_construct, kExact},
    {"SequenceInsert", 2, 3, lower_insert, kAnyValue},
    {"SequenceErase", 1, 2, lower_erase, kAnyValue},
    {"SequenceAt", 2, 2, lower_at, kAnyValue},
    {"SequenceLength", 1, 1, lower_length, kAnyValue},
    {"SplitToSequence", 1, 2, lower_split, kExact},
    {"ConcatFromSequence", 1, 1, lower_concat, kAnyValue},
    {"Optional", 0, 1, lower_optional, kAnyValue},
    {"OptionalHasElement", 0, 1, lower_has_element, kAnyValue},
    {"OptionalGetElement", 1, 1, lower_get_element, kAnyValue},
};

}  // namespace

OperatorEntries container_operators() { return kEntries; }

}  // namespace ortolan::engine
