#include "base/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "base/bounds.h"
#include "base/cgroup.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/janitor.h"
#include "base/lasting.h"

namespace ortolan::engine {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kPage = size_t{64} << 10;  // a multiple of every base page size

// AddressSanitizer sees the bounds of heap blocks, but not those of mappings or recycled blocks.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallestMapping = size_t{1} << 30;
constexpr size_t kSmallestRecycled = kSmallestMapping;
constexpr size_t kLargestJoined = 0;
#else
constexpr size_t kSmallestMapping = kHugePage / 2;
constexpr size_t kSmallestRecycled = size_t{64} << 10;
constexpr size_t kLargestJoined = size_t{4} << 10;
#endif

constexpr size_t align(size_t value, size_t multiple) { return (value + multiple - 1) & ~(multiple - 1); }

[[noreturn]] void out_of_memory(size_t bytes) {
  fail(ErrorCode::Failed, "out of memory: cannot allocate {} bytes", bytes);
}

// A container would grant more, and kill the process when it is used.
size_t largest_block() {
  static const size_t bytes = std::min<size_t>(cgroup_limits().bytes, PTRDIFF_MAX);
  return bytes;
}

Memory allocate_fresh(size_t bytes) {
  return {static_cast<std::byte*>(allocate_bytes(bytes)), [bytes](std::byte* start) { free_bytes(start, bytes); }};
}

void* map_huge_pages(size_t bytes) {
  if (bytes > largest_block()) out_of_memory(bytes);
  const size_t length = align(bytes, kPage);
  auto* mapping = static_cast<std::byte*>(
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  const size_t gap = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  if (gap > 0) munmap(mapping, gap);
  munmap(mapping + gap + length, kHugePage - gap);
  madvise(mapping + gap, length, MADV_HUGEPAGE);
  return mapping + gap;
}

// Blocks that were outputs. Together with those in use, they are never much more than were in use at once before.
class Pool {
 public:
  using Clock = std::chrono::steady_clock;

  struct Block {
    Memory memory;
    size_t bytes;
    Clock::time_point idle_since = {};
  };

  // A block travels in a list of its own, so that giving it back needs no allocation.
  using Blocks = std::list<Block>;

  Blocks take(size_t bytes) {
    Blocks taken;
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = std::ranges::find(idle_, bytes, &Block::bytes); found != idle_.end()) {
        taken.splice(taken.end(), idle_, found);
        held_ -= bytes;
        return taken;
      }
      for (size_t freed = 0; freed < bytes && held_ > kIdleBytes;) freed += drop_oldest();
    }
    taken.push_back({allocate_fresh(bytes), bytes});
    return taken;
  }

  void give(Blocks& one) noexcept {
    one.front().idle_since = Clock::now();
    std::unique_lock lock(mutex_);
    const bool is_large = (held_ += one.front().bytes) > kIdleBytes;
    idle_.splice(idle_.begin(), one);
    lock.unlock();
    if (is_large) chore_.make_due();
  }

 private:
  size_t drop_oldest() {
    const size_t bytes = idle_.back().bytes;
    idle_.pop_back();
    held_ -= bytes;
    return bytes;
  }

  bool tidy() {
    std::unique_lock lock(mutex_);
    const size_t before = held_;
    while (held_ > kIdleBytes && Clock::now() - idle_.back().idle_since > kIdleTime) drop_oldest();
    const size_t after = held_;
    lock.unlock();
    if (after < before) malloc_trim(0);  // the smaller blocks went back only to the heap
    return after > kIdleBytes;
  }

  std::mutex mutex_;
  Blocks idle_;  // newest first
  size_t held_ = 0;
  Chore chore_{[this] { return tidy(); }};
  AfterFork after_fork_{[this] {
    if (!mutex_.try_lock()) abandon(idle_, held_);
    abandon(mutex_);
  }};
};

}  // namespace

void* allocate_bytes(size_t bytes) {
  if (bytes >= kSmallestMapping) return map_huge_pages(bytes);
  void* block = nullptr;
  if (posix_memalign(&block, kAlignment, std::max<size_t>(bytes, 1)) != 0) out_of_memory(bytes);
  return block;
}

void free_bytes(void* start, size_t bytes) noexcept {
  if (bytes >= kSmallestMapping) {
    munmap(start, align(bytes, kPage));
  } else {
    std::free(start);
  }
}

Memory allocate(size_t bytes) {
  MemoryBudget* budget = Bounds::current_budget();
  return budget ? budget->charge(bytes, [&] { return allocate_fresh(bytes); }) : allocate_fresh(bytes);
}

Memory allocate_recycled(size_t bytes) {
  if (Bounds::current_budget()) return allocate(bytes);  // what a pool keeps would pass the cap
  if (bytes < kLargestJoined) {
    // One plain allocation for the bytes and their count of owners is several times as fast.
    size_t space = bytes + kAlignment;
    auto block = std::make_shared_for_overwrite<std::byte[]>(space);
    void* start = block.get();
    return {std::move(block), static_cast<std::byte*>(std::align(kAlignment, bytes, start, space))};
  }
  if (bytes < kSmallestRecycled || bytes > largest_block() / 2) return allocate(bytes);
  // Eight sizes per doubling, so that an output that grows a little on each run still finds its block.
  bytes = align(bytes, std::bit_floor(bytes) / 8);
  Pool::Blocks one = lasting<Pool>().take(bytes);
  std::byte* start = one.front().memory.get();
  return {start, [one = std::move(one)](std::byte*) mutable { lasting<Pool>().give(one); }};
}

void GrowingBlock::grow(size_t bytes, Allocator* allocator) {
  // Headroom, so that inputs that grow a little on each run do not pay for fresh pages each time.
  const bool is_tight = Bounds::current_budget() || (capacity_ >= kSmallestMapping && capacity_ > largest_block() / 2);
  const size_t capacity = std::max(bytes, is_tight ? 0 : capacity_ + capacity_ / 2);
  *this = {};
  size_t space = capacity + (allocator ? kAlignment : 0);
  memory_ = allocator ? allocator->allocate(space) : allocate(space);
  void* start = memory_.get();
  start_ = static_cast<std::byte*>(std::align(kAlignment, capacity, start, space));
  capacity_ = capacity;
}

}  // namespace ortolan::engine
