#include "capi/handles.h"

// The part of OrtEpApi for devices, streams and profiles.
namespace ortolan::engine {
namespace {

Config entries_of(const OrtKeyValuePairs* pairs) { return pairs ? pairs->entries() : Config(); }

void create_device(OrtEpFactory& factory, const OrtHardwareDevice& hardware, const OrtKeyValuePairs* metadata,
                   const OrtKeyValuePairs* options, OrtEpDevice*& out) {
  Config described = entries_of(metadata);
  if (const auto version = since(23, factory, &OrtEpFactory::GetVersion)) described["version"] = version(&factory);
  out = new OrtEpDevice{&hardware, factory.GetName(&factory), factory.GetVendor(&factory), OrtKeyValuePairs(described),
                        OrtKeyValuePairs(entries_of(options))};
}

void add_memory(OrtEpDevice& device, const OrtMemoryInfo& memory) {
  const bool is_for_constants = memory.allocator_type == OrtReadOnlyAllocator;
  (memory.device_memory != OrtDeviceMemoryType_DEFAULT ? device.host_memory
   : is_for_constants                                  ? device.memory_for_constants
                                                       : device.memory) = memory;
}

void create_event(OrtProfilingEventCategory category, int32_t process, int32_t thread, Text name, int64_t start,
                  int64_t duration, const char* const* keys, const char* const* values, size_t count,
                  OrtProfilingEvent*& out) {
  check(category >= OrtProfilingEventCategory_SESSION && category <= OrtProfilingEventCategory_API,
        "{} is not a category of events", static_cast<int>(category));
  out = new OrtProfilingEvent{category, process, thread, name, start, duration, config_from(keys, values, count)};
}

void bind_profiling(OrtEpApi& api) {
  using Event = const OrtProfilingEvent&;
  ORTOLAN_BIND(CreateProfilingEvent, create_event);
  api.ReleaseProfilingEvent = release;
  ORTOLAN_BIND(ProfilingEvent_GetCategory, [](Event event, OrtProfilingEventCategory& out) { out = event.category; });
  ORTOLAN_BIND(ProfilingEvent_GetName, [](Event event, const char*& out) { out = event.name.c_str(); });
  ORTOLAN_BIND(ProfilingEvent_GetTimestampUs, [](Event event, int64_t& out) { out = event.start; });
  ORTOLAN_BIND(ProfilingEvent_GetDurationUs, [](Event event, int64_t& out) { out = event.duration; });
  ORTOLAN_BIND(ProfilingEvent_GetArgValue, [](Event event, Text key, const char*& out) {
    out = event.arguments.contains(key) ? event.arguments.at(key).c_str() : nullptr;
  });
  ORTOLAN_BIND(ProfilingEventsContainer_AddEvents,
               [](OrtProfilingEventsContainer& container, const OrtProfilingEvent* const* events, size_t count) {
                 for (const OrtProfilingEvent* event : array_argument(events, count, "the list of events"))
                   container.events.push_back(*event);
               });
}

}  // namespace

void bind_plugin_devices(OrtEpApi& api) {
  using Device = const OrtMemoryDevice*;
  bind_profiling(api);
  ORTOLAN_BIND(CreateEpDevice, create_device);
  api.ReleaseEpDevice = release;
  ORTOLAN_BIND(EpDevice_AddAllocatorInfo, add_memory);
  ORTOLAN_BIND(CreateHardwareDevice, [](OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t id, Text vendor,
                                        const OrtKeyValuePairs* metadata, OrtHardwareDevice*& out) {
    out = new OrtHardwareDevice{type, vendor_id, id, vendor, OrtKeyValuePairs(entries_of(metadata))};
  });
  api.ReleaseHardwareDevice = release;
  ORTOLAN_BIND(DeviceEpIncompatibilityDetails_SetDetails,
               [](OrtDeviceEpIncompatibilityDetails& details, uint32_t reasons, int32_t code, const char* notes) {
                 details = {reasons, code, notes ? notes : ""};
               });
  ORTOLAN_BIND(GetEnvConfigEntries, [](OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs(libraries().config); });
  ORTOLAN_BIND(SessionOptionsGetWeightlessSourceModelBuffer,
               [](const OrtSessionOptions& options, const void*& data, size_t& size) {
                 data = options.weightless_source.data();
                 size = options.weightless_source.size();
               });

  api.MemoryInfo_GetMemoryDevice = [](const OrtMemoryInfo* memory) { return device_of(*memory); };
  api.Value_GetMemoryDevice = [](const OrtValue* value) {
    return value && value->is_tensor() ? device_of(memory_of(*value)) : nullptr;
  };
  api.MemoryDevice_AreEqual = [](Device a, Device b) {
    return a && b && are_on_one_device(memory_on(a), memory_on(b));
  };
  api.MemoryDevice_GetDeviceType = [](Device device) { return memory_on(device).device; };
  api.MemoryDevice_GetMemoryType = [](Device device) { return memory_on(device).device_memory; };
  api.MemoryDevice_GetVendorId = [](Device device) { return memory_on(device).vendor; };
  api.MemoryDevice_GetDeviceId = [](Device device) { return static_cast<uint32_t>(memory_on(device).id); };

  api.SyncStream_GetImpl = [](const OrtSyncStream* stream) -> const OrtSyncStreamImpl* { return stream->own.get(); };
  api.SyncStream_GetSyncId = [](const OrtSyncStream* stream) { return stream->waits; };
  // One stream never waits for another: values pass between them through the host.
  api.GetSyncIdForLastWaitOnSyncStream = [](const OrtSyncStream* /*producer*/, const OrtSyncStream* /*consumer*/) {
    return uint64_t{0};
  };
}

}  // namespace ortolan::engine
