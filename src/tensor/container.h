#pragma once

#include <vector>

#include "tensor/tensor.h"

namespace ortolan::engine {

// The containers that ONNX's operators know: a sequence of tensors or of maps, a map of scalars, and an optional tensor
// or sequence.
struct ContainerType {
  static constexpr int8_t kAnyRank = -1;
  static constexpr int8_t kNoItems = -2;

  bool is_optional = false;
  bool is_sequence = false;
  ElementType key = ElementType::Undefined;  // of a map, or of the maps in a sequence
  ElementType element = ElementType::Undefined;
  int8_t item_rank = kAnyRank;  // where all tensors inside provably have one

  bool is_map() const { return !is_sequence && key != ElementType::Undefined; }
  bool holds_the_same_as(const ContainerType& other) const {
    return is_sequence == other.is_sequence && key == other.key && element == other.element;
  }
  void admit_rank(int8_t rank) {
    if (rank != kNoItems) item_rank = item_rank == kNoItems || item_rank == rank ? rank : kAnyRank;
  }

  bool operator==(const ContainerType&) const = default;
};

std::string to_text(const ContainerType& type);

// A sequence, a map or an optional tensor. It travels through a program as a scalar of the type Container, whose data
// is null for an optional without a value. An optional sequence is otherwise just the sequence.
//
// Items are dense, own their elements and never change, so copies of a container share them.
class Container {
 public:
  // A map has two items: the keys and their values.
  explicit Container(std::vector<Tensor> items, bool is_map = false);

  // A sequence with a map for each row of `values`. All share the keys, and very few allocations.
  static Container of_maps(const Tensor& keys, const Tensor& values);

  static const Container& of(const Tensor& boxed) { return *boxed.as<const Container>(); }
  static Tensor none() { return {.type = ElementType::Container}; }
  Tensor boxed() const;

  bool is_map() const { return is_map_; }
  std::span<const Tensor> items() const { return {items_->data() + first_, size_}; }

  // A loop that appends to the result again and again takes constant time for each item.
  Container with_last(Tensor item) const;
  // Other threads may share a sealed container, so `with_last` no longer grows its storage in place.
  void seal() { is_growable_ = false; }

 private:
  std::shared_ptr<std::vector<Tensor>> items_;
  size_t first_ = 0;
  size_t size_;
  bool is_map_;
  bool is_growable_ = false;
};

}  // namespace ortolan::engine
