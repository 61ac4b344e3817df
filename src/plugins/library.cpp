#include "plugins/library.h"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include "base/cpu.h"
#include "base/lasting.h"

void OrtSyncStream::wait() {
  using namespace ortolan::engine;
  OrtSyncNotificationImpl* made = nullptr;
  if (own->CreateNotification) check_status(own->CreateNotification(own.get(), &made));
  const PluginOwned<OrtSyncNotificationImpl> notification(made);
  ++waits;
  if (made == nullptr) return check_status(own->Flush(own.get()));
  check_status(made->Activate(made));
  check_status(made->WaitOnHost(made));
}

namespace ortolan::engine {
namespace {

using Entries = std::map<std::string, std::string>;

struct Hardware {
  Hardware() {
    const CpuVendor vendor = cpu_vendor();
    add(OrtHardwareDeviceType_CPU, vendor.pci_id, 0, vendor.name, {});
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/sys/bus/pci/devices", ignored)) {
      const auto number = [&](const char* file) {
        uint32_t value = 0;
        std::ifstream(entry.path() / file) >> std::hex >> value;
        return value;
      };
      const uint32_t kind = number("class") >> 16;
      constexpr uint32_t kDisplay = 0x03, kAccelerator = 0x12;
      if (kind == kDisplay || kind == kAccelerator)
        add(kind == kDisplay ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_NPU, number("vendor"),
            number("device"), "", {{"pci_bus_id", entry.path().filename()}});
    }
  }

  void add(OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t id, const char* vendor, const Entries& metadata) {
    list.push_back(
        owners.emplace_back(new OrtHardwareDevice{type, vendor_id, id, vendor, OrtKeyValuePairs(metadata)}).get());
  }

  std::vector<std::unique_ptr<OrtHardwareDevice>> owners;
  std::vector<const OrtHardwareDevice*> list;
};

struct CpuDevice {
  OrtEpDevice device = {
      hardware_devices()[0], kCpuProvider, "Ortolan", OrtKeyValuePairs(Entries{{"version", ORTOLAN_VERSION}}), {}};
};

std::vector<std::shared_ptr<Factory>> load_factories(const std::string& name, const std::string& path,
                                                     const OrtApiBase& base, Logger logger) {
  // It stays mapped, since its threads and thread-local objects may outlast its factories.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) fail(ErrorCode::Failed, "{}", dlerror());
  const auto create = reinterpret_cast<CreateEpApiFactoriesFn>(dlsym(library, "CreateEpFactories"));
  const auto release = reinterpret_cast<ReleaseEpApiFactoryFn>(dlsym(library, "ReleaseEpFactory"));
  check(create && release, ErrorCode::Failed, "it does not export CreateEpFactories and ReleaseEpFactory");
  const auto kept = std::make_shared<const Logger>(std::move(logger));
  std::array<OrtEpFactory*, 16> made = {};
  size_t count = 0;
  check_status(
      create(name.c_str(), &base, reinterpret_cast<const OrtLogger*>(kept.get()), made.data(), made.size(), &count));
  check(count > 0 && count <= made.size() && made[count - 1], ErrorCode::Failed,
        "it gave no factory; it may need a newer API than that of release {}", base.GetVersionString());
  std::vector<std::shared_ptr<Factory>> factories;
  for (OrtEpFactory* factory : std::span(made).first(count))
    factories.emplace_back(std::make_shared<Factory>())->handle.reset(factory, [release, kept](OrtEpFactory* own) {
      release_status(release(own));
    });
  return factories;
}

}  // namespace

bool are_on_one_device(const OrtMemoryInfo& a, const OrtMemoryInfo& b) {
  return a.device == b.device && a.device_memory == b.device_memory && a.vendor == b.vendor && a.id == b.id;
}

std::shared_ptr<OrtAllocator> Factory::adopt(OrtAllocator* allocator) {
  if (allocator == nullptr) return nullptr;
  return {allocator,
          [self = shared_from_this()](OrtAllocator* own) { self->handle->ReleaseAllocator(self->handle.get(), own); }};
}

std::shared_ptr<OrtAllocator> Factory::make_allocator(const OrtMemoryInfo& memory, const OrtKeyValuePairs* options) {
  OrtAllocator* made = nullptr;
  if (const auto create = since(23, *handle, &OrtEpFactory::CreateAllocator))
    check_status(create(handle.get(), &memory, options, &made));
  return adopt(made);
}

std::span<const OrtHardwareDevice* const> hardware_devices() { return lasting<Hardware>().list; }
const OrtEpDevice& cpu_device() { return lasting<CpuDevice>().device; }
Libraries& libraries() { return lasting<Libraries>(); }

void Libraries::add(const std::string& name, const std::string& path, const OrtApiBase& base, Logger logger) try {
  const std::scoped_lock lock(mutex_);
  check(!std::ranges::contains(libraries_, name, &Library::name), ErrorCode::Failed,
        "a library of the name {} is registered already", quote(name));
  if (name.ends_with(".virtual")) config.try_emplace("allow_virtual_devices", "1");
  Library library = {name, load_factories(name, path, base, std::move(logger)), {}};
  for (const std::shared_ptr<Factory>& factory : library.factories) {
    OrtEpFactory* handle = factory->handle.get();
    std::array<OrtEpDevice*, 64> made = {};
    size_t count = 0;
    check_status(handle->GetSupportedDevices(handle, hardware_devices().data(), hardware_devices().size(), made.data(),
                                             made.size(), &count));
    for (OrtEpDevice* device : std::span(made).first(std::min(count, made.size()))) {
      if (device == nullptr) continue;
      library.devices.emplace_back(device);
      device->factory = factory;
      device->metadata.set("library_path", path);
    }
    OrtDataTransferImpl* transfer = nullptr;
    if (const auto create = since(23, *handle, &OrtEpFactory::CreateDataTransfer))
      check_status(create(handle, &transfer));
    factory->transfer.reset(transfer);
  }
  libraries_.push_back(std::move(library));
  list_devices();
} catch (const Error& error) {
  throw error.within(format("cannot register the plugin {}", quote(path)));
}

void Libraries::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  check(std::erase_if(libraries_, [&](const Library& library) { return library.name == name; }) > 0, ErrorCode::Failed,
        "no library of the name {} is registered", quote(name));
  list_devices();
}

void Libraries::clear() noexcept {
  const std::scoped_lock lock(mutex_);
  libraries_.clear();
  devices_.resize(1);
  config.clear();
}

void Libraries::list_devices() {
  devices_.resize(1);
  for (const Library& library : libraries_)
    std::ranges::transform(library.devices, std::back_inserter(devices_), &DevicePtr::get);
}

std::span<const OrtEpDevice* const> Libraries::devices() const {
  const std::scoped_lock lock(mutex_);
  return devices_;
}

DevicePtr Libraries::share(const OrtEpDevice* device) const {
  const std::scoped_lock lock(mutex_);
  for (const Library& library : libraries_) {
    if (const auto found = std::ranges::find(library.devices, device, &DevicePtr::get); found != library.devices.end())
      return *found;
  }
  check(device == &cpu_device(), "the device is not one of a registered library");
  return {DevicePtr(), device};
}

std::shared_ptr<Factory> Libraries::factory_named(std::string_view provider) const {
  const std::scoped_lock lock(mutex_);
  for (const Library& library : libraries_) {
    for (const auto& factory : library.factories) {
      if (factory->handle->GetName(factory->handle.get()) == provider) return factory;
    }
  }
  return nullptr;
}

OrtAllocator* Libraries::shared_allocator(const OrtMemoryInfo& memory) const {
  const std::scoped_lock lock(mutex_);
  for (const OrtEpDevice* device : devices_) {
    const OrtMemoryInfo* own = device->memory_of_type(memory.device_memory);
    if (own == nullptr || !are_on_one_device(*own, memory)) continue;
    if (!device->shared_allocators.contains(memory.device_memory))
      device->shared_allocators[memory.device_memory] = device->factory->make_allocator(*own, nullptr);
    return device->shared_allocators[memory.device_memory].get();
  }
  return nullptr;
}

void Libraries::set_shared_allocator(const OrtEpDevice& device, OrtDeviceMemoryType type,
                                     std::shared_ptr<OrtAllocator> allocator) const {
  const std::scoped_lock lock(mutex_);
  device.shared_allocators[type] = std::move(allocator);
}

void Libraries::copy(const OrtValue& from, OrtValue& to, OrtSyncStream* stream) const {
  const Tensor& source = tensor_of(from);
  const Tensor& target = tensor_of(to);
  check(source.type == target.type && source.count() == target.count(), "{} {} cannot be copied into {} {}",
        source.type, source.shape, target.type, target.shape);
  if (memory_of(from).is_reachable() && memory_of(to).is_reachable()) return copy_value(source, target);
  std::unique_lock lock(mutex_);
  for (const Library& library : libraries_) {
    for (const std::shared_ptr<Factory>& factory : library.factories) {
      OrtDataTransferImpl* transfer = factory->transfer.get();
      if (transfer == nullptr || !transfer->CanCopy(transfer, device_of(memory_of(from)), device_of(memory_of(to))))
        continue;
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list may change once it is unlocked
      const std::shared_ptr<Factory> kept = factory;
      lock.unlock();
      const OrtValue* sources[] = {&from};
      OrtValue* targets[] = {&to};
      return check_status(source.count() == 0
                              ? nullptr
                              : kept->transfer->CopyTensors(transfer, sources, targets, stream ? &stream : nullptr, 1));
    }
  }
  fail(ErrorCode::Failed, "no plugin can copy from {} memory to {} memory", quote(memory_of(from).name),
       quote(memory_of(to).name));
}

}  // namespace ortolan::engine
