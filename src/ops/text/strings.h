#pragma once

#include "graph/lowering.h"
#include "tensor/strings.h"

namespace ortolan::engine {

OperatorPtr equal_strings();
OperatorPtr numbers_to_strings();
// To float64 or to an integer type.
OperatorPtr strings_to_numbers(ElementType type);

// An operator that maps each element of a tensor to one of its output.
class ElementMap : public Operator {
 public:
  ElementMap(std::string_view name, TypeSet from, ElementType to) : Operator(name), from_(from), to_(to) {}

  void infer_types(Inference& node) const final {
    node.expect_type(0, from_);
    node.out().type = to_;
  }
  void infer_shapes(Inference& node) const final { node.out().shape = node.shape(0); }

 private:
  TypeSet from_;
  ElementType to_;
};

// Gives an output the shape of input 0 and one more axis, as long as the longest row. The rows follow each other in
// `parts`.
void store_padded_rows(Execution& node, size_t output, std::span<const std::string_view> parts,
                       std::span<const int64_t> lengths, std::string_view padding);

// Decodes the character at the start of `text`, and removes it. Fails for bytes that are not UTF-8.
int32_t take_character(std::string_view& text);

}  // namespace ortolan::engine
