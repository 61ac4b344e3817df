#include "graph/fact.h"

#include "tensor/widen.h"

namespace ortolan::engine {

Fact Fact::of(const Tensor& tensor) {
  Fact fact = {.type = tensor.type, .shape = Dims(tensor.shape.begin(), tensor.shape.end()), .data = &tensor};
  if (fact.can_have_elements() && !tensor.packed) {
    const std::vector<int64_t> values = to_vector<int64_t>(tensor);
    fact.elements.emplace(values.begin(), values.end());
  }
  return fact;
}

bool Fact::can_have_elements() const {
  if (!shape || !(kIndexTypes | kBool).contains(type)) return false;
  int64_t count = 1;
  for (const Dim& dim : *shape) {
    if (!dim.is_constant() || dim.value() > kMostElements || (count *= dim.value()) > kMostElements) return false;
  }
  return true;
}

std::string describe_type(const Fact& fact) {
  return fact.type == ElementType::Container ? to_text(fact.container) : to_text(fact.type);
}

Fact common_fact(const Fact& a, const Fact& b) {
  check(a.type == b.type && a.container.holds_the_same_as(b.container), ErrorCode::InvalidGraph,
        "one value cannot be both {} and {}", describe_type(a), describe_type(b));
  Fact common = {.type = a.type, .container = a.container};
  common.container.is_optional |= b.container.is_optional;
  common.container.admit_rank(b.container.item_rank);
  if (!a.shape || !b.shape || a.rank() != b.rank()) return common;
  common.shape.emplace();
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    const Dim& dim = (*a.shape)[axis];
    common.shape->push_back(dim.is_constant() && dim == (*b.shape)[axis] ? dim : Dim::unknown());
  }
  return common;
}

std::optional<Shape> to_constants(const Dims& dims) {
  Shape values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

std::optional<Tensor> known_elements(const Fact& fact) {
  const std::optional<Shape> values = fact.elements ? to_constants(*fact.elements) : std::nullopt;
  if (!values) return std::nullopt;
  return make_tensor<int64_t>(fact.type, *to_constants(*fact.shape), *values);
}

void store_elements(const Dims& elements, const Tensor& to) {
  const Shape values = *to_constants(elements);
  narrow(values.data(), std::ssize(values), to.type, to.data);
}

}  // namespace ortolan::engine
