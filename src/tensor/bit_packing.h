#pragma once

#include "tensor/tensor.h"

// Files and the C API hold elements of 2, 4 and 6 bits side by side, lowest bits first. The engine gives each a byte.
namespace ortolan::engine {

inline bool is_bit_packed(ElementType type) { return element_bits(type) < 8; }

// The size of a dense tensor outside the engine.
inline int64_t stored_bytes(const Tensor& tensor) { return ceil_div(tensor.count() * element_bits(tensor.type), 8); }

// The field with that number among fields of up to 8 bits.
inline uint8_t bit_field(const uint8_t* bytes, int64_t index, int64_t bits) {
  const int64_t first = index * bits;
  const int64_t shift = first % 8;
  const int window = bytes[first / 8] | (shift + bits > 8 ? bytes[first / 8 + 1] << 8 : 0);
  return window >> shift & ((1 << bits) - 1);
}

// Both take a dense tensor, and give one that owns its bytes.
Tensor unpack_bits(const Tensor& stored);
Tensor pack_bits(const Tensor& tensor);

}  // namespace ortolan::engine
