#pragma once

#include <forward_list>
#include <span>
#include <string>
#include <vector>

#include "base/integers.h"
#include "base/memory.h"

namespace ortolan::engine {

// Separate memory for each member of a team.
template <class T>
struct PerMember {
  std::byte* start = nullptr;
  int64_t stride = 0;

  T* operator[](int member) const { return reinterpret_cast<T*>(start + member * stride); }
};

// Aligned, uninitialized memory for the length of one step. The next step gets the same memory again.
class Scratch {
 public:
  template <class T>
  T* take(int64_t count) {
    if (taken_ == blocks_.size()) blocks_.emplace_back();
    GrowingBlock& block = blocks_[taken_++];
    const size_t bytes = checked_mul(count, sizeof(T));
    const size_t before = block.capacity();
    std::byte* start = block.reserve(bytes, allocator);
    capacity_ += block.capacity() - before;
    largest_ = std::max(largest_, bytes);
    return reinterpret_cast<T*>(start);
  }

  template <class T>
  PerMember<T> take_for_each(int members, int64_t count) {
    // A spare line between members keeps the hardware prefetcher of one off the data of the next.
    const int64_t stride = checked_add(checked_mul(count, sizeof(T)), 3 * kAlignment) / kAlignment * kAlignment;
    return {take<std::byte>(checked_mul(stride, members)), stride};
  }

  void next_step() { taken_ = 0; }

  // Empty strings. Unlike the rest, they stay until the end of the run.
  std::span<std::string> take_texts(size_t count) { return texts_.emplace_front(count); }
  // Hands over the strings of one call, at the addresses they have. Empty if no call gave just these.
  std::vector<std::string> give_up_texts(const std::string* first, size_t count) {
    for (std::vector<std::string>& texts : texts_) {
      if (texts.data() == first && texts.size() == count) return std::move(texts);
    }
    return {};
  }

  void end_run() {
    texts_.clear();
    largest_ = 0;
  }

  size_t capacity() const { return capacity_; }
  // Of what this run has taken.
  size_t largest() const { return largest_; }

  // Null means our own memory.
  Allocator* allocator = nullptr;

 private:
  std::vector<GrowingBlock> blocks_;
  size_t taken_ = 0;
  size_t capacity_ = 0;
  size_t largest_ = 0;
  std::forward_list<std::vector<std::string>> texts_;
};

}  // namespace ortolan::engine
