#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace ortolan::engine {

// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

// Shared ownership of bytes, wherever they came from.
using Memory = std::shared_ptr<std::byte>;

// A source of memory. What it hands out stays valid after it is gone. Failure is an exception.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual Memory allocate(size_t bytes) = 0;
};

// Aligned and uninitialized. Large blocks lie on huge pages, and go back to the system when released.
// It counts against the budget in this thread's Bounds.
Memory allocate(size_t bytes);

// Like `allocate`, but a pool recycles large blocks: fresh pages for an output can cost more than its
// arithmetic.
Memory allocate_recycled(size_t bytes);

// The same memory as `allocate` gives, without an owner.
void* allocate_bytes(size_t bytes);
void free_bytes(void* start, size_t bytes) noexcept;

template <class T>
struct LargeAllocator {
  using value_type = T;

  T* allocate(size_t count) { return static_cast<T*>(allocate_bytes(count * sizeof(T))); }
  void deallocate(T* start, size_t count) noexcept { free_bytes(start, count * sizeof(T)); }
  bool operator==(const LargeAllocator&) const = default;
};

// For tables that are read at random, where small pages would miss the TLB on most reads.
template <class T>
using LargeVector = std::vector<T, LargeAllocator<T>>;

// A block that is reused from run to run, and replaced when it is too small.
class GrowingBlock {
 public:
  // Growth discards the contents. A null allocator means our own memory.
  std::byte* reserve(size_t bytes, Allocator* allocator) {
    if (bytes > capacity_ || start_ == nullptr) grow(bytes, allocator);
    return start_;
  }

  std::byte* data() const { return start_; }
  size_t capacity() const { return capacity_; }

 private:
  void grow(size_t bytes, Allocator* allocator);

  Memory memory_;
  std::byte* start_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace ortolan::engine
