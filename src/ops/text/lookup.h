#pragma once

#include "graph/lowering.h"

namespace ortolan::engine {

// Finds strings, or numbers, in a list of keys. NaN finds NaN, and of equal keys the last one counts.
class KeyIndex {
 public:
  explicit KeyIndex(const Tensor& keys);

  int64_t size() const { return size_; }
  // The types that can be looked up.
  TypeSet types() const { return keys_.type == ElementType::String ? kStrings : kNumbers; }
  // The position of each element of a dense tensor, or `size()` where there is none.
  void find(const Tensor& x, int64_t* positions) const;

 private:
  // A number's code stands for it alone. A string's is a hash.
  struct Slot {
    int64_t code;
    int64_t position;
  };

  // The slot of a key, or the empty one where it would go.
  size_t slot_of(int64_t code, const Tensor& x, int64_t element) const;

  Tensor keys_;
  int64_t size_;
  std::vector<Slot> slots_;  // a power of two, mostly empty
};

// Adds a node that gives those positions. With `must_exist`, an unknown element is an error.
Value* look_up(Builder& builder, Value* x, const Tensor& keys, bool must_exist = false);

// The first of these attributes that is there and not empty, as a tensor of rank 1. Fails if there is none.
Tensor list_attribute(const Lowering& node, std::initializer_list<std::string_view> names);

}  // namespace ortolan::engine
