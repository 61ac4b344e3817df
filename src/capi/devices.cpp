#include "capi/handles.h"

struct OrtHardwareDevice {
  ortolan::engine::CpuVendor vendor;
  OrtKeyValuePairs metadata;
};

struct OrtEpDevice {
  const OrtHardwareDevice& hardware;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;
};

namespace ortolan::engine {
namespace {

const OrtEpDevice& cpu_device() {
  static const OrtHardwareDevice hardware = {cpu_vendor(), {}};
  static const OrtEpDevice device = {hardware, OrtKeyValuePairs(Config{{"version", ORTOLAN_VERSION}}), {}};
  return device;
}

// The list is constant, so releasing it has nothing to do.
void available_providers(char**& names, int& count) {
  static char cpu[] = "CPUExecutionProvider";
  static char* providers[] = {cpu};
  names = providers;
  count = 1;
}

void get_devices(const OrtEnv& /*env*/, const OrtEpDevice* const*& devices, size_t& count) {
  static const OrtEpDevice* const list = &cpu_device();
  devices = &list;
  count = 1;
}

void get_hardware(const OrtEnv& /*env*/, const OrtHardwareDevice*& first, size_t room) {
  check(room > 0, "there is 1 device, but room for none");
  first = &cpu_device().hardware;
}

void append_devices(OrtSessionOptions& /*options*/, OrtEnv& /*env*/, const OrtEpDevice* const* devices, size_t count,
                    const char* const* /*keys*/, const char* const* /*values*/, size_t /*option_count*/) {
  check(count == 1 && devices != nullptr && devices[0] == &cpu_device(),
        "the CPU's provider takes just its own device");
}

[[noreturn]] void no_own_memory() { fail(ErrorCode::InvalidArgument, "the device has no memory of its own"); }

using Side = const std::vector<ValueInfo>& (Signature::*)() const;

template <Side kSide, class T>
void fill_for_each(const OrtSession& session, const T** list, size_t count, const T* item) {
  const size_t needed = (session.loaded().*kSide)().size();
  check(count >= needed, "there are {} values, but room for {}", needed, count);
  std::ranges::fill(array_argument(list, needed, "the list"), item);
}

template <Side kSide>
void memory_of_values(const OrtSession& session, const OrtMemoryInfo** list, size_t count) {
  fill_for_each<kSide>(session, list, count, &cpu_memory_info());
}

template <Side kSide>
void devices_of_values(const OrtSession& session, const OrtEpDevice** list, size_t count) {
  fill_for_each<kSide>(session, list, count, &cpu_device());
}

}  // namespace

void consult_delegate(const OrtSessionOptions& options, const Metadata& metadata) {
  if (options.select_devices == nullptr) return;
  const OrtEpDevice* offered = &cpu_device();
  OrtKeyValuePairs described(metadata.custom);
  described.set("producer_name", metadata.producer);
  described.set("producer_version", metadata.producer_version);
  described.set("domain", metadata.domain);
  std::array<const OrtEpDevice*, 8> selected = {};
  size_t count = 0;
  check_status(options.select_devices(&offered, 1, &described, nullptr, selected.data(), selected.size(), &count,
                                      options.selection_state));
  check(count > 0 && selected[0] == &cpu_device(), ErrorCode::Failed,
        "the application's delegate has selected no device");
}

void bind_devices(OrtApi& api) {
  ORTOLAN_BIND(GetAvailableProviders, available_providers);
  ORTOLAN_BIND(ReleaseAvailableProviders, [](char** /*names*/, int /*count*/) {});
  ORTOLAN_BIND(GetEpDevices, get_devices);
  ORTOLAN_BIND(GetNumHardwareDevices, [](const OrtEnv& /*env*/, size_t& out) { out = 1; });
  ORTOLAN_BIND(GetHardwareDevices, get_hardware);

  api.HardwareDevice_Type = [](const OrtHardwareDevice* /*device*/) { return OrtHardwareDeviceType_CPU; };
  api.HardwareDevice_VendorId = [](const OrtHardwareDevice* device) { return device->vendor.pci_id; };
  api.HardwareDevice_Vendor = [](const OrtHardwareDevice* device) { return device->vendor.name; };
  api.HardwareDevice_DeviceId = [](const OrtHardwareDevice* /*device*/) { return uint32_t{0}; };
  api.HardwareDevice_Metadata = [](const OrtHardwareDevice* device) { return &device->metadata; };
  api.EpDevice_EpName = [](const OrtEpDevice* /*device*/) { return "CPUExecutionProvider"; };
  api.EpDevice_EpVendor = [](const OrtEpDevice* /*device*/) { return "Ortolan"; };
  api.EpDevice_EpMetadata = [](const OrtEpDevice* device) { return &device->metadata; };
  api.EpDevice_EpOptions = [](const OrtEpDevice* device) { return &device->options; };
  api.EpDevice_Device = [](const OrtEpDevice* device) { return &device->hardware; };
  api.EpDevice_MemoryInfo = [](const OrtEpDevice* /*device*/, OrtDeviceMemoryType /*type*/) -> const OrtMemoryInfo* {
    return nullptr;
  };

  // The CPU's memory belongs to no provider.
  ORTOLAN_BIND(CreateSharedAllocator, [](OrtEnv&, const OrtEpDevice&, OrtDeviceMemoryType, OrtAllocatorType,
                                         const OrtKeyValuePairs*, OrtAllocator**) { no_own_memory(); });
  ORTOLAN_BIND(ReleaseSharedAllocator,
               [](OrtEnv& /*env*/, const OrtEpDevice& /*device*/, OrtDeviceMemoryType /*type*/) { no_own_memory(); });

  ORTOLAN_BIND(SessionOptionsAppendExecutionProvider_V2, append_devices);
  ORTOLAN_BIND(SessionOptionsSetEpSelectionPolicy,
               [](OrtSessionOptions& options, OrtExecutionProviderDevicePolicy /*policy*/) {
                 options.select_devices = nullptr;
               });
  ORTOLAN_BIND(SessionOptionsSetEpSelectionPolicyDelegate,
               [](OrtSessionOptions& options, EpSelectionDelegate select, void* state) {
                 options.select_devices = select;
                 options.selection_state = state;
               });
  ORTOLAN_BIND(SessionGetMemoryInfoForInputs, memory_of_values<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetMemoryInfoForOutputs, memory_of_values<&Signature::outputs>);
  ORTOLAN_BIND(SessionGetEpDeviceForInputs, devices_of_values<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetEpDeviceForOutputs, devices_of_values<&Signature::outputs>);

  // These speak to providers that have something to tune, or have captured a graph.
  ORTOLAN_BIND(SetEpDynamicOptions,
               [](OrtSession& /*session*/, const char* const* /*keys*/, const char* const* /*values*/, size_t count) {
                 check(count > 0, "there must be an option to set");
               });
  ORTOLAN_BIND(SessionReleaseCapturedGraph, [](OrtSession& /*session*/, int /*graph*/) {});
}

}  // namespace ortolan::engine
