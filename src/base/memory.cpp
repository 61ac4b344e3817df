#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "base/error.h"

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

void* map_huge_pages(size_t bytes) {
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

class Pool {
 public:
  static constexpr size_t kCapacity = size_t{48} << 20;

  Memory take(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block& b) { return b.bytes == bytes; });
    if (found == idle_.rend()) return nullptr;
    Memory memory = std::move(found->memory);
    idle_.erase(std::next(found).base());
    held_ -= bytes;
    return memory;
  }

  void give(Memory memory, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    auto kept = idle_.begin();
    for (; held_ + bytes > kCapacity; ++kept) held_ -= kept->bytes;
    idle_.erase(idle_.begin(), kept);
    idle_.push_back({std::move(memory), bytes});
    held_ += bytes;
  }

  // `give` runs in destructors, so it must never need to allocate.
  Pool() { idle_.reserve(kCapacity / kSmallestRecycled + 1); }

 private:
  struct Block {
    Memory memory;
    size_t bytes;
  };

  std::mutex mutex_;
  std::vector<Block> idle_;  // oldest first
  size_t held_ = 0;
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
  return {static_cast<std::byte*>(allocate_bytes(bytes)), [bytes](std::byte* start) { free_bytes(start, bytes); }};
}

Memory allocate_recycled(size_t bytes) {
  if (bytes < kLargestJoined) {
    // One plain allocation for the bytes and their count of owners is several times as fast.
    size_t space = bytes + kAlignment;
    auto block = std::make_shared_for_overwrite<std::byte[]>(space);
    void* start = block.get();
    return {std::move(block), static_cast<std::byte*>(std::align(kAlignment, bytes, start, space))};
  }
  if (bytes < kSmallestRecycled || bytes > Pool::kCapacity) return allocate(bytes);
  // Eight sizes per doubling, so that an output that grows a little on each run still finds its block.
  bytes = align(bytes, std::bit_floor(bytes) / 8);
  static const auto shared_pool = std::make_shared<Pool>();
  Memory memory = shared_pool->take(bytes);
  if (!memory) memory = allocate(bytes);
  std::byte* start = memory.get();
  return {start, [pool = shared_pool, memory = std::move(memory), bytes](std::byte*) mutable {
            pool->give(std::move(memory), bytes);
          }};
}

void GrowingBlock::grow(size_t bytes, Allocator* allocator) {
  // Headroom, so that inputs that grow a little on each run do not pay for fresh pages each time.
  const size_t capacity = std::max(bytes, capacity_ + capacity_ / 2);
  *this = {};
  size_t space = capacity + (allocator ? kAlignment : 0);
  memory_ = allocator ? allocator->allocate(space) : allocate(space);
  void* start = memory_.get();
  start_ = static_cast<std::byte*>(std::align(kAlignment, capacity, start, space));
  capacity_ = capacity;
}

}  // namespace ortolan::engine
