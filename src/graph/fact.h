#pragma once

#include <optional>

#include "graph/dim.h"
#include "tensor/container.h"

namespace ortolan::engine {

// What is known about a value without computing it.
struct Fact {
  // Integer tensors up to this size carry their elements as expressions, which makes shape arithmetic vanish.
  static constexpr int64_t kMostElements = 64;

  ElementType type = ElementType::Undefined;
  std::optional<Dims> shape = {};  // empty while even the rank is unknown
  std::optional<Dims> elements = {};
  const Tensor* data = nullptr;  // a constant, or at run time a value that a shape depends on

  ContainerType container = {};    // known at load only
  mutable bool was_asked = false;  // a shape rule wanted the `data`

  // Keeps a pointer to `tensor`.
  static Fact of(const Tensor& tensor);

  size_t rank() const { return shape->size(); }
  // Whether a value of this type and shape may carry its elements.
  bool can_have_elements() const;
};

std::string describe_type(const Fact& fact);

// What holds for a value that may be either. Fails if their types differ.
Fact common_fact(const Fact& a, const Fact& b);

// Empty unless every entry is a constant.
std::optional<Shape> to_constants(const Dims& dims);

// The value itself, if all its elements are constants.
std::optional<Tensor> known_elements(const Fact& fact);

// Writes constant `elements` into a dense tensor.
void store_elements(const Dims& elements, const Tensor& to);

}  // namespace ortolan::engine
