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

Container Container::of_maps(const Tensor& keys, const Tensor& values) {
  const int64_t count = values.shape[0];
  Container pairs({}, true);
  pairs.size_ = 2;
  pairs.items_->reserve(2 * count);
  Tensor row = {values.type, keys.shape, {1}, values.data, values.owner};
  const int64_t row_bytes = row.bytes();
  const auto maps = std::make_shared<std::vector<Container>>(count, pairs);
  std::vector<Tensor> boxes;
  boxes.reserve(count);
  for (Container& map : *maps) {
    map.first_ = pairs.items_->size();
    pairs.items_->push_back(keys);
    pairs.items_->push_back(row);
    row.data += row_bytes;
    Tensor& box = boxes.emplace_back();
    box.type = ElementType::Container;
    box.data = reinterpret_cast<std::byte*>(&map);
    box.owner = Memory(maps, box.data);
  }
  return Container(std::move(boxes));
}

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
