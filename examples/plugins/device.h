#pragma once

#include <functional>
#include <mutex>
#include <utility>

#include "common.h"

// A simulated accelerator. The processor cannot read its memory, and its stream does nothing until someone waits.
namespace example {

inline const OrtMemoryInfo* device_memory() {
  // It is never released, since the host may use it until the very end.
  static const auto* const memory =
      get<OrtMemoryInfo*>(ort->CreateMemoryInfo_V2, "ExampleMemory", OrtMemoryInfoDeviceType_GPU, 0xe8a0U, 0,
                          OrtDeviceMemoryType_DEFAULT, size_t{0}, OrtDeviceAllocator);
  return memory;
}

inline bool is_ours(const OrtMemoryDevice* device) {
  return ep_api->MemoryDevice_AreEqual(device, ep_api->MemoryInfo_GetMemoryDevice(device_memory()));
}

// An address on the device is one of ours with a bit that makes it fault.
inline void* toggled(const void* address) {
  return address ? reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ uintptr_t{1} << 54) : nullptr;
}  // NOLINT(performance-no-int-to-ptr)

template <class T>
std::span<T> elements(const OrtValue* value) {
  return {static_cast<T*>(is_ours(ep_api->Value_GetMemoryDevice(value)) ? toggled(data_of(value)) : data_of(value)),
          bytes_of(value) / sizeof(T)};
}

// One queue serves all streams, as on a device with one engine.
class Queue {
 public:
  static void post(std::function<void()> work) {
    const std::scoped_lock lock(mutex);
    pending.push_back(std::move(work));
  }

  static OrtStatus* drain() {
    return guarded([] {
      const std::scoped_lock lock(mutex);
      for (const auto& work : std::exchange(pending, {})) work();
    });
  }

 private:
  static inline std::mutex mutex;
  static inline std::vector<std::function<void()>> pending;
};

inline OrtAllocator* new_allocator() {
  auto* allocator = new OrtAllocator{};
  allocator->version = ORT_API_VERSION;
  allocator->Alloc = allocator->Reserve = [](OrtAllocator*, size_t bytes) { return toggled(std::malloc(bytes)); };
  allocator->Free = [](OrtAllocator*, void* memory) {
    ort->ReleaseStatus(Queue::drain());
    std::free(toggled(memory));
  };
  allocator->Info = [](const OrtAllocator*) { return device_memory(); };
  return allocator;
}

inline OrtSyncStreamImpl* new_stream() {
  return new OrtSyncStreamImpl{ORT_API_VERSION,
                               [](OrtSyncStreamImpl* self) { delete self; },
                               [](OrtSyncStreamImpl* self) -> void* { return self; },
                               [](OrtSyncStreamImpl*, OrtSyncNotificationImpl** made) {
                                 *made = new OrtSyncNotificationImpl{
                                     ORT_API_VERSION, [](OrtSyncNotificationImpl* self) { delete self; },
                                     [](OrtSyncNotificationImpl*) { return OrtStatusPtr(); },
                                     [](OrtSyncNotificationImpl*, OrtSyncStream*) { return OrtStatusPtr(); },
                                     [](OrtSyncNotificationImpl*) { return Queue::drain(); }};
                                 return OrtStatusPtr();
                               },
                               [](OrtSyncStreamImpl*) { return Queue::drain(); },
                               [](OrtSyncStreamImpl*) { return OrtStatusPtr(); }};
}

inline void check_stream(OrtSyncStream* stream) {
  expect(ep_api->SyncStream_GetImpl(stream) == ort->SyncStream_GetHandle(stream), "the stream is not one of ours");
  expect(ep_api->GetSyncIdForLastWaitOnSyncStream(stream, stream) <= ep_api->SyncStream_GetSyncId(stream),
         "the stream has waited for its future");
}

inline OrtDataTransferImpl* new_transfer() {
  const auto can_copy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* from, const OrtMemoryDevice* to) {
    const auto is_known = [](const OrtMemoryDevice* device) {
      if (ep_api->MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU) return true;
      return ep_api->MemoryDevice_GetVendorId(device) == 0xe8a0 && ep_api->MemoryDevice_GetDeviceId(device) == 0 &&
             ep_api->MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_DEFAULT;
    };
    return (is_ours(from) || is_ours(to)) && is_known(from) && is_known(to);
  };
  const auto copy = [](OrtDataTransferImpl*, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                       size_t count) {
    return guarded([&] {
      ok(Queue::drain());
      for (size_t i = 0; i < count; ++i) {
        if (streams && streams[i]) check_stream(streams[i]);
        std::ranges::copy(elements<char>(from[i]), elements<char>(to[i]).begin());
      }
    });
  };
  return new OrtDataTransferImpl{ORT_API_VERSION, [](OrtDataTransferImpl* self) { delete self; }, can_copy, copy};
}

}  // namespace example
