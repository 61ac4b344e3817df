#pragma once

#include <ortolan/abi.h>

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/memory.h"

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType device_memory = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;

  bool is_reachable() const {
    return device == OrtMemoryInfoDeviceType_CPU || device_memory != OrtDeviceMemoryType_DEFAULT;
  }
  bool operator==(const OrtMemoryInfo&) const = default;
};

namespace ortolan::engine {

const OrtMemoryInfo& cpu_memory_info() noexcept;
OrtAllocator& default_allocator() noexcept;

// Memory that goes back to a caller's allocator.
Memory allocate_from(OrtAllocator& allocator, size_t bytes);
// The caller frees the result with the same allocator.
void* allocate_for_caller(OrtAllocator& allocator, size_t bytes);
char* copy_for_caller(OrtAllocator& allocator, std::string_view text);

// An application's allocator, for sessions. It must outlive all that they take from it.
class CallersAllocator final : public Allocator {
 public:
  explicit CallersAllocator(OrtAllocator& allocator) : handle(allocator) {}

  Memory allocate(size_t bytes) override { return allocate_from(handle, bytes); }

  OrtAllocator& handle;
};

// The allocator behind a handle of ours. It keeps count, and can have a limit.
class Heap final : public Allocator, public std::enable_shared_from_this<Heap> {
 public:
  struct Statistics {
    size_t limit = SIZE_MAX;
    size_t in_use = 0;
    size_t most_in_use = 0;
    size_t largest = 0;
    size_t allocations = 0;
  };

  // Without a source, the memory is our own.
  explicit Heap(std::shared_ptr<Allocator> source = nullptr, size_t limit = SIZE_MAX);

  Memory allocate(size_t bytes) override;
  // For callers who hold plain pointers. Null for no bytes.
  void* lend(size_t bytes);
  void take_back(void* memory) noexcept;
  Statistics statistics() const;

  // A handle that lives as long as the heap.
  OrtAllocator& handle() { return handle_; }
  // A handle that keeps the heap alive until it goes to `release_handle`, which ignores all others.
  OrtAllocator* new_handle();
  static void release_handle(OrtAllocator* handle) noexcept;
  // Null for a handle that is not ours.
  static Heap* behind(const OrtAllocator& handle);

 private:
  struct Handle : OrtAllocator {
    Heap* heap;
    std::shared_ptr<Heap> owner = {};
  };

  const std::shared_ptr<Allocator> source_;
  Handle handle_;
  mutable std::mutex mutex_;
  Statistics statistics_;
  std::unordered_map<void*, Memory> lent_;
};

}  // namespace ortolan::engine
