#pragma once

#include "base/log.h"
#include "handles/key_values.h"
#include "handles/status.h"
#include "handles/value.h"

struct OrtHardwareDevice {
  OrtHardwareDeviceType type;
  uint32_t vendor_id;
  uint32_t id;
  std::string vendor;
  OrtKeyValuePairs metadata;
};

namespace ortolan::engine {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";

// A member of a plugin's structure, or null if the plugin was built before it came.
template <class Struct, class Member>
Member since(uint32_t version, const Struct& from, Member Struct::* member) {
  return from.ort_version_supported >= version ? from.*member : nullptr;
}

// For the structures that have a Release of their own.
struct ReleaseSelf {
  void operator()(auto* object) const { object->Release(object); }
};

template <class T>
using PluginOwned = std::unique_ptr<T, ReleaseSelf>;

// The handle of a device is the description of some memory on it.
inline const OrtMemoryDevice* device_of(const OrtMemoryInfo& memory) {
  return reinterpret_cast<const OrtMemoryDevice*>(&memory);
}
inline const OrtMemoryInfo& memory_on(const OrtMemoryDevice* device) {
  return *reinterpret_cast<const OrtMemoryInfo*>(device);
}
inline const OrtMemoryInfo& memory_of(const OrtValue& value) {
  return value.memory ? *value.memory : cpu_memory_info();
}
bool are_on_one_device(const OrtMemoryInfo& a, const OrtMemoryInfo& b);

// One factory of a library. Whatever it has made keeps it alive, so a library may be unregistered at any time.
struct Factory : std::enable_shared_from_this<Factory> {
  std::shared_ptr<OrtAllocator> adopt(OrtAllocator* allocator);
  // Null for the processor's ordinary memory.
  std::shared_ptr<OrtAllocator> make_allocator(const OrtMemoryInfo& memory, const OrtKeyValuePairs* options);

  std::shared_ptr<OrtEpFactory> handle;
  PluginOwned<OrtDataTransferImpl> transfer;
};

}  // namespace ortolan::engine

struct OrtEpDevice {
  const OrtHardwareDevice* hardware;
  std::string provider;
  std::string vendor;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;
  std::shared_ptr<ortolan::engine::Factory> factory = {};  // null for our own

  std::optional<OrtMemoryInfo> memory = {};
  std::optional<OrtMemoryInfo> memory_for_constants = {};
  std::optional<OrtMemoryInfo> host_memory = {};
  mutable std::map<OrtDeviceMemoryType, std::shared_ptr<OrtAllocator>> shared_allocators = {};

  const OrtMemoryInfo* memory_of_type(OrtDeviceMemoryType type) const {
    const auto& chosen = type == OrtDeviceMemoryType_DEFAULT ? memory : host_memory;
    return chosen ? &*chosen : nullptr;
  }
};

struct OrtDeviceEpIncompatibilityDetails {
  uint32_t reasons = 0;
  int32_t code = 0;
  std::string notes = {};
};

struct OrtSyncStream {
  // Returns once the work so far is done.
  void wait();

  std::shared_ptr<ortolan::engine::Factory> factory;
  ortolan::engine::PluginOwned<OrtSyncStreamImpl> own;
  uint64_t waits = 0;
};

namespace ortolan::engine {

using DevicePtr = std::shared_ptr<const OrtEpDevice>;

// The processor, and then the graphics cards and accelerators on the PCI bus.
std::span<const OrtHardwareDevice* const> hardware_devices();
const OrtEpDevice& cpu_device();

// The plugins of the process.
class Libraries {
 public:
  void add(const std::string& name, const std::string& path, const OrtApiBase& base, Logger logger);
  void remove(const std::string& name);
  void clear() noexcept;

  // Ours comes first. The list holds until a library is added or removed.
  std::span<const OrtEpDevice* const> devices() const;
  // Fails for a device that is not registered.
  DevicePtr share(const OrtEpDevice* device) const;
  // Null if there is none of that name.
  std::shared_ptr<Factory> factory_named(std::string_view provider) const;

  // Made on first need. Null if no device has such memory.
  OrtAllocator* shared_allocator(const OrtMemoryInfo& memory) const;
  void set_shared_allocator(const OrtEpDevice& device, OrtDeviceMemoryType type,
                            std::shared_ptr<OrtAllocator> allocator) const;

  // Between any two memories. Without a stream it is complete on return.
  void copy(const OrtValue& from, OrtValue& to, OrtSyncStream* stream = nullptr) const;

  // What the environment was created with.
  std::map<std::string, std::string> config;

 private:
  struct Library {
    std::string name;
    std::vector<std::shared_ptr<Factory>> factories;
    std::vector<DevicePtr> devices;
  };

  void list_devices();

  // A plugin may call back while it is being added.
  mutable std::recursive_mutex mutex_;
  std::list<Library> libraries_;
  std::vector<const OrtEpDevice*> devices_ = {&cpu_device()};
};

Libraries& libraries();

}  // namespace ortolan::engine
