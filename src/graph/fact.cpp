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

std::optional<Shape> to_constants(const Dims& dims) {
  Shape values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

void store_elements(const Dims& elements, const Tensor& to) {
  const Shape values = *to_constants(elements);
  narrow(values.data(), std::ssize(values), to.type, to.data);
}

}  // namespace ortolan::engine
