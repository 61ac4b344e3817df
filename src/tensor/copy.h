#pragma once

#include <array>

#include "base/team.h"
#include "tensor/tensor.h"

namespace ortolan::engine {

// Calls `function` with a value of a plain type of that size. Code that only moves elements needs no other
// dispatch.
template <class F>
void with_element_size(int64_t size, const F& function) {
  switch (size) {
    case 1: return function(uint8_t{});
    case 2: return function(uint16_t{});
    case 4: return function(uint32_t{});
    case 8: return function(uint64_t{});
    default: return function(std::array<uint64_t, 2>{});
  }
}

// Copies between tensors of one type and any strides. The source broadcasts, and need not be aligned.
void copy(const Tensor& from, const Tensor& to, Team& team);

// A row-major copy that owns its elements, and the text of its strings.
Tensor dense_copy(const Tensor& tensor, Team& team);
Tensor dense_copy(const Tensor& tensor);

}  // namespace ortolan::engine
