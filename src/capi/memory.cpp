#include <cstdlib>

#include "capi/handles.h"

namespace ortolan::engine {
namespace {

void* default_alloc(OrtAllocator* /*self*/, size_t bytes) {
  void* memory = nullptr;
  return bytes > 0 && posix_memalign(&memory, kAlignment, bytes) == 0 ? memory : nullptr;
}

constinit OrtAllocator default_allocator = {
    .version = ORT_API_VERSION,
    .Alloc = default_alloc,
    .Free = [](OrtAllocator* /*self*/, void* memory) { std::free(memory); },
    .Info = [](const OrtAllocator* /*self*/) { return &cpu_memory_info(); },
    .Reserve = default_alloc,
    .GetStats = nullptr,
    .AllocOnStream = nullptr,
    .Shrink = nullptr,
};

void create_memory_info(Text name, OrtAllocatorType allocator_type, int id, OrtMemType memory_type,
                        OrtMemoryInfo*& out) {
  check(std::string_view(name.text) == "Cpu", "there is no memory named {}; the only one is 'Cpu'", quote(name.text));
  out = new OrtMemoryInfo{name, allocator_type, id, memory_type};
}

}  // namespace

const OrtMemoryInfo& cpu_memory_info() noexcept {
  static const OrtMemoryInfo info;
  return info;
}

void* allocate_for_caller(OrtAllocator& allocator, size_t bytes) {
  void* memory = allocator.Alloc(&allocator, bytes);
  check(memory != nullptr || bytes == 0, ErrorCode::Failed, "out of memory: the allocator refused {} bytes", bytes);
  return memory;
}

Memory allocate_from(OrtAllocator& allocator, size_t bytes) {
  if (&allocator == &default_allocator) return allocate_recycled(bytes);
  return {static_cast<std::byte*>(allocate_for_caller(allocator, std::max<size_t>(bytes, 1))),
          [&allocator](std::byte* memory) { allocator.Free(&allocator, memory); }};
}

char* copy_for_caller(OrtAllocator& allocator, std::string_view text) {
  auto* copy = static_cast<char*>(allocate_for_caller(allocator, text.size() + 1));
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

void bind_memory(OrtApi& api) {
  ORTOLAN_BIND(GetAllocatorWithDefaultOptions, [](OrtAllocator*& out) { out = &default_allocator; });
  ORTOLAN_BIND(AllocatorAlloc,
               [](OrtAllocator& allocator, size_t bytes, void*& out) { out = allocate_for_caller(allocator, bytes); });
  ORTOLAN_BIND(AllocatorFree, [](OrtAllocator& allocator, void* memory) { allocator.Free(&allocator, memory); });
  ORTOLAN_BIND(AllocatorGetInfo,
               [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) { out = allocator.Info(&allocator); });

  ORTOLAN_BIND(CreateMemoryInfo, create_memory_info);
  ORTOLAN_BIND(CreateCpuMemoryInfo, [](OrtAllocatorType allocator, OrtMemType memory, OrtMemoryInfo*& out) {
    create_memory_info({"Cpu"}, allocator, 0, memory, out);
  });
  api.ReleaseMemoryInfo = release;
  ORTOLAN_BIND(CompareMemoryInfo,
               [](const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& out) { out = a == b ? 0 : -1; });
  ORTOLAN_BIND(MemoryInfoGetName, [](const OrtMemoryInfo& info, const char*& out) { out = info.name.c_str(); });
  ORTOLAN_BIND(MemoryInfoGetId, [](const OrtMemoryInfo& info, int& out) { out = info.id; });
  ORTOLAN_BIND(MemoryInfoGetMemType, [](const OrtMemoryInfo& info, OrtMemType& out) { out = info.memory_type; });
  ORTOLAN_BIND(MemoryInfoGetType, [](const OrtMemoryInfo& info, OrtAllocatorType& out) { out = info.allocator_type; });
  api.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* /*info*/, OrtMemoryInfoDeviceType* out) {
    *out = OrtMemoryInfoDeviceType_CPU;
  };
  api.MemoryInfoGetDeviceMemType = [](const OrtMemoryInfo* /*info*/) { return OrtDeviceMemoryType_DEFAULT; };
  api.MemoryInfoGetVendorId = [](const OrtMemoryInfo* /*info*/) { return uint32_t{0}; };
}

}  // namespace ortolan::engine
