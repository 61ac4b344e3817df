#pragma once

#include <type_traits>

#include "base/team.h"
#include "tensor/tensor.h"

namespace ortolan::engine {

// Calls `function` with a value of an unsigned type of that size. Code that only moves elements needs no other
// dispatch.
template <class F>
void with_element_size(int64_t size, const F& function) {
  switch (size) {
    case 1: return function(uint8_t{});
    case 2: return function(uint16_t{});
    case 4: return function(uint32_t{});
    default: return function(uint64_t{});
  }
}

// Copies between tensors of one type and any strides. The source broadcasts, and need not be aligned.
void copy(const Tensor& from, const Tensor& to, Team& team);

// A row-major copy that owns its elements.
Tensor dense_copy(const Tensor& tensor, Team& team);

}  // namespace ortolan::engine
