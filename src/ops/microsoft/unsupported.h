#pragma once

#include "graph/lowering.h"

// Options that serve other devices' kernels are refused by name, never ignored.
namespace ortolan::engine {

// For integer attributes, which may be there as zero.
inline void refuse_attributes(const Lowering& node, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view attribute : attributes)
    check(node.integer(attribute, 0) == 0, ErrorCode::NotImplemented, "the attribute {} is not supported", attribute);
}

inline void refuse_inputs(const Lowering& node, std::initializer_list<size_t> inputs) {
  for (const size_t input : inputs)
    check(node.input(input) == nullptr, ErrorCode::NotImplemented, "input {} is not supported", input);
}

}  // namespace ortolan::engine
