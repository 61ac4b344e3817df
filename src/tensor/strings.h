#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"

namespace ortolan::engine {

// An element of a string tensor. It only points at its text, so strings move like any other 8 bytes, and zeros are
// empty strings. The text belongs to a constant, to a caller's tensor or to the run.
struct String {
  const std::string* text = nullptr;

  std::string_view view() const { return text ? std::string_view(*text) : std::string_view(); }
};

// A dense tensor that owns its text.
Tensor string_tensor(const Shape& shape, std::vector<std::string> texts);

// Makes the elements stand for the texts, and returns those.
std::span<std::string> point_at(std::span<std::string> texts, String* elements);

// The text of a tensor that `string_tensor` made, which its owner may change.
std::span<std::string> owned_texts(const Tensor& tensor);

}  // namespace ortolan::engine
