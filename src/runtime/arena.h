#pragma once

#include <vector>

#include "base/integers.h"
#include "base/memory.h"

namespace ortolan::engine {

// Hands out offsets for buffers as their lives begin and end, and gets the memory only once all are known.
//
// A run whose shapes depend on computed values is planned in parts. Memory in use cannot move, so each part may add a
// block of its own, after reusing what earlier parts have freed.
class Arena {
 public:
  struct Place {
    size_t block = 0;
    Range bytes;
  };

  // What is free between two parts.
  struct State {
    std::vector<Place> free;
    size_t open_block = 0;
    size_t used = 0;
  };

  void save(State& state) const;
  // Forgets the places taken since, and keeps the memory.
  void restore(const State& state);

  Place take(int64_t bytes);
  void give_back(const Place& place);

  // Gets memory for the places taken since the last call.
  void commit(Allocator* allocator);
  std::byte* address(const Place& place) const { return blocks_[place.block].data() + place.bytes.begin; }

  size_t capacity() const { return capacity_; }
  // By the places that are not forgotten.
  size_t used() const { return used_; }

 private:
  std::vector<GrowingBlock> blocks_;
  std::vector<Place> free_;  // in order of address
  size_t open_block_ = 0;
  int64_t open_size_ = 0;
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace ortolan::engine
