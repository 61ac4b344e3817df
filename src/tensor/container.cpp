#include "tensor/container.h"

namespace ortolan::engine {

std::string to_text(const ContainerType& type) {
  std::string text = to_text(type.element);
  if (type.key != ElementType::Undefined) text = format("map({}, {})", type.key, text);
  if (type.is_sequence) text = format("sequence({})", text);
  return type.is_optional ? format("optional({})", text) : text;
}

Container::Container(std::vector<Tensor> items, bool is_map)
    : items_(std::make_shared<std::vector<Tensor>>(std::move(items))), size_(items_->size()), is_map_(is_map) {}

Tensor Container::boxed() const {
  const auto copy = std::make_shared<Container>(*this);
  auto* data = reinterpret_cast<std::byte*>(copy.get());
  return {.type = ElementType::Container, .data = data, .owner = Memory(copy, data)};
}

Container Container::with_last(Tensor item) const {
  Container longer = is_growable_ && items_->size() == size_ ? *this : Container({items().begin(), items().end()});
  longer.items_->push_back(std::move(item));
  ++longer.size_;
  longer.is_growable_ = true;
  return longer;
}

}  // namespace ortolan::engine
