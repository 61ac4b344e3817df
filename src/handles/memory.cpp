#include "handles/memory.h"

#include <algorithm>
#include <cstdlib>

#include "handles/key_values.h"
#include "handles/status.h"

namespace ortolan::engine {
namespace {

void* default_alloc(OrtAllocator* /*self*/, size_t bytes) {
  void* memory = nullptr;
  return bytes > 0 && posix_memalign(&memory, kAlignment, bytes) == 0 ? memory : nullptr;
}

const OrtMemoryInfo* cpu_info(const OrtAllocator* /*self*/) { return &cpu_memory_info(); }
OrtStatus* nothing_to_shrink(OrtAllocator* /*self*/) { return nullptr; }

template <auto kFill>
OrtStatus* report(const OrtAllocator* self, OrtKeyValuePairs** out) try {
  auto pairs = std::make_unique<OrtKeyValuePairs>();
  kFill(*self, *pairs);
  *out = pairs.release();
  return nullptr;
} catch (...) {
  return status_of_current_exception();
}

void no_statistics(const OrtAllocator& /*self*/, OrtKeyValuePairs& /*pairs*/) {}

void heap_statistics(const OrtAllocator& self, OrtKeyValuePairs& pairs) {
  const Heap::Statistics counted = Heap::behind(self)->statistics();
  pairs.set("Limit", to_text(static_cast<int64_t>(counted.limit)));
  pairs.set("InUse", to_text(counted.in_use));
  pairs.set("TotalAllocated", to_text(counted.in_use));
  pairs.set("MaxInUse", to_text(counted.most_in_use));
  pairs.set("NumAllocs", to_text(counted.allocations));
  pairs.set("MaxAllocSize", to_text(counted.largest));
  for (const char* key : {"NumReserves", "NumArenaExtensions", "NumArenaShrinkages"}) pairs.set(key, "0");
}

void* heap_alloc(OrtAllocator* self, size_t bytes) try { return Heap::behind(*self)->lend(bytes); } catch (...) {
  return nullptr;
}

constinit OrtAllocator the_default_allocator = {
    .version = ORT_API_VERSION,
    .Alloc = default_alloc,
    .Free = [](OrtAllocator* /*self*/, void* memory) { std::free(memory); },
    .Info = cpu_info,
    .Reserve = default_alloc,
    .GetStats = report<no_statistics>,
    .AllocOnStream = nullptr,
    .Shrink = nothing_to_shrink,
};

constexpr OrtAllocator kHeapFunctions = {
    .version = ORT_API_VERSION,
    .Alloc = heap_alloc,
    .Free = [](OrtAllocator* self, void* memory) { Heap::behind(*self)->take_back(memory); },
    .Info = cpu_info,
    .Reserve = heap_alloc,
    .GetStats = report<heap_statistics>,
    .AllocOnStream = nullptr,
    .Shrink = nothing_to_shrink,
};

}  // namespace

const OrtMemoryInfo& cpu_memory_info() noexcept {
  static const OrtMemoryInfo info;
  return info;
}

OrtAllocator& default_allocator() noexcept { return the_default_allocator; }

void* allocate_for_caller(OrtAllocator& allocator, size_t bytes) {
  void* memory = allocator.Alloc(&allocator, bytes);
  check(memory != nullptr || bytes == 0, ErrorCode::Failed, "out of memory: the allocator refused {} bytes", bytes);
  return memory;
}

Memory allocate_from(OrtAllocator& allocator, size_t bytes) {
  if (&allocator == &the_default_allocator) return allocate_recycled(bytes);
  if (Heap* heap = Heap::behind(allocator)) return heap->allocate(bytes);
  return {static_cast<std::byte*>(allocate_for_caller(allocator, std::max<size_t>(bytes, 1))),
          [&allocator](std::byte* memory) { allocator.Free(&allocator, memory); }};
}

char* copy_for_caller(OrtAllocator& allocator, std::string_view text) {
  auto* copy = static_cast<char*>(allocate_for_caller(allocator, text.size() + 1));
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

Heap::Heap(std::shared_ptr<Allocator> source, size_t limit)
    : source_(std::move(source)), handle_{kHeapFunctions, this}, statistics_{limit} {}

Memory Heap::allocate(size_t bytes) {
  struct Loan {
    std::shared_ptr<Heap> heap;
    size_t bytes = 0;
    Memory memory = {};

    ~Loan() {
      const std::scoped_lock lock(heap->mutex_);
      heap->statistics_.in_use -= bytes;
    }
  };
  const auto loan = std::make_shared<Loan>();
  loan->heap = shared_from_this();
  {
    const std::scoped_lock lock(mutex_);
    Statistics& counted = statistics_;
    check(bytes <= counted.limit - counted.in_use, ErrorCode::Failed,
          "out of memory: {} more bytes would pass the allocator's limit of {}", bytes, counted.limit);
    counted.in_use += loan->bytes = bytes;
    counted.most_in_use = std::max(counted.most_in_use, counted.in_use);
    counted.largest = std::max(counted.largest, bytes);
    ++counted.allocations;
  }
  loan->memory = source_ ? source_->allocate(bytes) : allocate_recycled(bytes);
  return {loan, loan->memory.get()};
}

void* Heap::lend(size_t bytes) {
  if (bytes == 0) return nullptr;
  const Memory memory = allocate(bytes);
  const std::scoped_lock lock(mutex_);
  return lent_.emplace(memory.get(), memory).first->first;
}

void Heap::take_back(void* memory) noexcept {
  std::unique_lock lock(mutex_);
  const auto entry = lent_.extract(memory);
  lock.unlock();  // the loan's end takes the lock too
}

Heap::Statistics Heap::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

OrtAllocator* Heap::new_handle() { return new Handle{kHeapFunctions, this, shared_from_this()}; }

void Heap::release_handle(OrtAllocator* handle) noexcept {
  if (handle != nullptr && behind(*handle) != nullptr && static_cast<Handle*>(handle)->owner)
    delete static_cast<Handle*>(handle);
}

Heap* Heap::behind(const OrtAllocator& handle) {
  return handle.Alloc == heap_alloc ? static_cast<const Handle&>(handle).heap : nullptr;
}

}  // namespace ortolan::engine
