#include "tensor/strings.h"

namespace ortolan::engine {

Tensor string_tensor(const Shape& shape, std::vector<std::string> texts) {
  struct Storage {
    std::vector<std::string> texts;
    std::vector<String> elements;
  };
  const auto storage = std::make_shared<Storage>(Storage{std::move(texts), {}});
  storage->elements.resize(storage->texts.size() + 1);
  point_at(storage->texts, storage->elements.data());
  Tensor tensor = Tensor::borrow(ElementType::String, shape, storage->elements.data());
  tensor.owner = Memory(storage, tensor.data);
  return tensor;
}

std::span<std::string> point_at(std::span<std::string> texts, String* elements) {
  for (const std::string& text : texts) *elements++ = {&text};
  return texts;
}

std::span<std::string> owned_texts(const Tensor& tensor) {
  if (tensor.count() == 0) return {};
  return {const_cast<std::string*>(tensor.as<String>()->text), static_cast<size_t>(tensor.count())};
}

}  // namespace ortolan::engine
