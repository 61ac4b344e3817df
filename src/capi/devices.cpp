#include "capi/handles.h"

// The applications' side of devices and plugins.
namespace ortolan::engine {
namespace {

// The list is constant, so releasing it has nothing to do.
void available_providers(char**& names, int& count) {
  static char cpu[] = "CPUExecutionProvider";
  static char* providers[] = {cpu};
  names = providers;
  count = 1;
}

void get_hardware(const OrtEnv& /*env*/, const OrtHardwareDevice** list, size_t room) {
  check(room >= hardware_devices().size(), "there are {} devices, but room for {}", hardware_devices().size(), room);
  std::ranges::copy(hardware_devices(), array_argument(list, room, "the list").begin());
}

void add_choice(OrtSessionOptions& options, const ProviderChoice& choice, const Config& given) {
  std::string prefix = format("ep.{}.", choice[0]->provider);
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const auto& [key, value] : given) options.config[prefix + key] = value;
  for (const DevicePtr& device : choice) {
    for (const auto& [key, value] : device->options.entries()) options.config.try_emplace(prefix + key, value);
  }
  options.providers.push_back(choice);
}

std::vector<const OrtEpDevice*> by_delegate(const OrtSessionOptions& options, const Metadata& metadata,
                                            std::vector<const OrtEpDevice*> offered) {
  OrtKeyValuePairs described(metadata.custom);
  described.set("producer_name", metadata.producer);
  described.set("producer_version", metadata.producer_version);
  described.set("domain", metadata.domain);
  std::vector<const OrtEpDevice*> selected(8);
  size_t count = 0;
  check_status(options.select_devices(offered.data(), offered.size(), &described, nullptr, selected.data(),
                                      selected.size(), &count, options.selection_state));
  check(count > 0 && count <= selected.size() && selected[0], ErrorCode::Failed,
        "the application's delegate has selected no device");
  selected.resize(count);
  return selected;
}

// The first plugin's device of the wanted kind, and then the first for the processor.
std::vector<const OrtEpDevice*> by_policy(OrtExecutionProviderDevicePolicy policy,
                                          const std::vector<const OrtEpDevice*>& offered) {
  const bool wants_gpu = policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                         policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
  const bool wants_cpu =
      policy == OrtExecutionProviderDevicePolicy_DEFAULT || policy == OrtExecutionProviderDevicePolicy_PREFER_CPU;
  std::vector<const OrtEpDevice*> selected;
  const auto take = [&](OrtHardwareDeviceType type) {
    const auto found =
        std::ranges::find_if(offered, [&](const OrtEpDevice* device) { return device->hardware->type == type; });
    if (found != offered.end()) selected.push_back(*found);
  };
  if (!wants_cpu) take(wants_gpu ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_NPU);
  take(OrtHardwareDeviceType_CPU);
  return selected;
}

const OrtMemoryInfo& own_memory(const OrtEpDevice& device, OrtDeviceMemoryType type) {
  check(device.memory_of_type(type) != nullptr, "the device has no memory of its own");
  return *device.memory_of_type(type);
}

void create_shared_allocator(OrtEnv& /*env*/, const OrtEpDevice& device, OrtDeviceMemoryType type,
                             OrtAllocatorType /*kind*/, const OrtKeyValuePairs* options, OrtAllocator** out) {
  const OrtMemoryInfo& memory = own_memory(device, type);
  const std::shared_ptr<OrtAllocator> allocator = device.factory->make_allocator(memory, options);
  libraries().set_shared_allocator(device, type, allocator);
  if (out) *out = allocator.get();
}

void create_stream(const OrtEpDevice& device, const OrtKeyValuePairs* options, OrtSyncStream*& out) {
  const OrtMemoryInfo& memory = own_memory(device, OrtDeviceMemoryType_DEFAULT);
  OrtEpFactory* factory = device.factory->handle.get();
  OrtSyncStreamImpl* made = nullptr;
  if (factory->IsStreamAware && factory->IsStreamAware(factory))
    check_status(factory->CreateSyncStreamForDevice(factory, device_of(memory), options, &made));
  PluginOwned<OrtSyncStreamImpl> own(made);
  check(own != nullptr, ErrorCode::NotImplemented, "the provider {} has no streams", quote(device.provider));
  out = new OrtSyncStream{device.factory, std::move(own)};
}

void incompatibility(const OrtEnv& /*env*/, Text provider, const OrtHardwareDevice& hardware,
                     OrtDeviceEpIncompatibilityDetails*& out) {
  OrtDeviceEpIncompatibilityDetails details;
  if (const std::shared_ptr<Factory> factory = libraries().factory_named(provider.text)) {
    if (const auto ask = since(24, *factory->handle, &OrtEpFactory::GetHardwareDeviceIncompatibilityDetails))
      check_status(ask(factory->handle.get(), &hardware, &details));
  } else {
    check(provider.text == cpu_device().provider, "no provider {} is registered", quote(provider.text));
    if (hardware.type != OrtHardwareDeviceType_CPU)
      details = {OrtDeviceEpIncompatibility_DEVICE_INCOMPATIBLE, 0, "it runs only on the processor"};
  }
  out = new OrtDeviceEpIncompatibilityDetails(details);
}

using Side = const std::vector<ValueInfo>& (Signature::*)() const;

template <Side kSide, class T>
void fill_for_each(const OrtSession& session, const T** list, size_t count, const T* item) {
  const size_t needed = (session.loaded().*kSide)().size();
  check(count >= needed, "there are {} values, but room for {}", needed, count);
  std::ranges::fill(array_argument(list, needed, "the list"), item);
}

// A session's inputs and outputs are at home in the processor's memory.
template <Side kSide>
void memory_of_values(const OrtSession& session, const OrtMemoryInfo** list, size_t count) {
  fill_for_each<kSide>(session, list, count, &cpu_memory_info());
}

template <Side kSide>
void devices_of_values(const OrtSession& session, const OrtEpDevice** list, size_t count) {
  fill_for_each<kSide>(session, list, count, &cpu_device());
}

void set_dynamic_options(OrtSession& session, const char* const* keys, const char* const* values, size_t count) {
  check(!config_from(keys, values, count).empty(), "there must be an option to set");
  for (size_t i = 0; session.providers && i < session.providers->all.size(); ++i)
    session.providers->all[i]->call(23, &OrtEp::SetDynamicOptions, keys, values, count);
}

void bind_assignment(OrtApi& api) {
  using Part = OrtEpAssignedSubgraph;
  using Assigned = OrtEpAssignedNode;
  ORTOLAN_BIND(Session_GetEpGraphAssignmentInfo,
               [](const OrtSession& session, const Part* const*& list, size_t& count) {
                 check(session.assignment.has_value(), ErrorCode::Failed,
                       "the session needs the config entry session.record_ep_graph_assignment_info");
                 list = session.assignment->list.data();
                 count = session.assignment->list.size();
               });
  ORTOLAN_BIND(EpAssignedSubgraph_GetEpName, [](const Part& part, const char*& out) { out = part.provider.c_str(); });
  ORTOLAN_BIND(EpAssignedSubgraph_GetNodes, [](const Part& part, const Assigned* const*& list, size_t& count) {
    list = part.list.data();
    count = part.list.size();
  });
  ORTOLAN_BIND(EpAssignedNode_GetName, [](const Assigned& node, const char*& out) { out = node.name.c_str(); });
  ORTOLAN_BIND(EpAssignedNode_GetDomain, [](const Assigned& node, const char*& out) { out = node.domain.c_str(); });
  ORTOLAN_BIND(EpAssignedNode_GetOperatorType,
               [](const Assigned& node, const char*& out) { out = node.op_type.c_str(); });
}

void bind_descriptions(OrtApi& api) {
  using Details = OrtDeviceEpIncompatibilityDetails;
  api.HardwareDevice_Type = [](const OrtHardwareDevice* device) { return device->type; };
  api.HardwareDevice_VendorId = [](const OrtHardwareDevice* device) { return device->vendor_id; };
  api.HardwareDevice_Vendor = [](const OrtHardwareDevice* device) { return device->vendor.c_str(); };
  api.HardwareDevice_DeviceId = [](const OrtHardwareDevice* device) { return device->id; };
  api.HardwareDevice_Metadata = [](const OrtHardwareDevice* device) { return &device->metadata; };
  api.EpDevice_EpName = [](const OrtEpDevice* device) { return device->provider.c_str(); };
  api.EpDevice_EpVendor = [](const OrtEpDevice* device) { return device->vendor.c_str(); };
  api.EpDevice_EpMetadata = [](const OrtEpDevice* device) { return &device->metadata; };
  api.EpDevice_EpOptions = [](const OrtEpDevice* device) { return &device->options; };
  api.EpDevice_Device = [](const OrtEpDevice* device) { return device->hardware; };
  api.EpDevice_MemoryInfo = [](const OrtEpDevice* device, OrtDeviceMemoryType type) {
    return device->memory_of_type(type);
  };
  ORTOLAN_BIND(GetHardwareDeviceEpIncompatibilityDetails, incompatibility);
  ORTOLAN_BIND(DeviceEpIncompatibilityDetails_GetReasonsBitmask,
               [](const Details& details, uint32_t& out) { out = details.reasons; });
  ORTOLAN_BIND(DeviceEpIncompatibilityDetails_GetErrorCode,
               [](const Details& details, int32_t& out) { out = details.code; });
  ORTOLAN_BIND(DeviceEpIncompatibilityDetails_GetNotes, [](const Details& details, const char*& out) {
    out = details.notes.empty() ? nullptr : details.notes.c_str();
  });
  api.ReleaseDeviceEpIncompatibilityDetails = release;
}

}  // namespace

Config config_from(const char* const* keys, const char* const* values, size_t count) {
  Config config;
  for (size_t i = 0; i < count; ++i)
    config[text_at(array_argument(keys, count, "the list of keys"), i, "key")] =
        text_at(array_argument(values, count, "the list of values"), i, "value");
  return config;
}

ProviderChoice choice_of(std::span<const OrtEpDevice* const> devices) {
  check(!devices.empty(), "there must be a device");
  ProviderChoice choice;
  for (const OrtEpDevice* device : devices) {
    choice.push_back(libraries().share(device));
    check(device->factory == devices[0]->factory, "the devices must all be of one provider");
  }
  return choice;
}

void select_providers(OrtSessionOptions& options, const Metadata& metadata) {
  if (options.providers.empty() && (options.select_devices || options.policy)) {
    // Ours comes last.
    std::vector<const OrtEpDevice*> offered(libraries().devices().begin() + 1, libraries().devices().end());
    offered.push_back(&cpu_device());
    std::vector<std::vector<const OrtEpDevice*>> groups;
    for (const OrtEpDevice* device :
         options.policy ? by_policy(*options.policy, offered) : by_delegate(options, metadata, offered)) {
      libraries().share(device);
      const auto own =
          std::ranges::find_if(groups, [&](const auto& group) { return group[0]->factory == device->factory; });
      (own == groups.end() ? groups.emplace_back() : *own).push_back(device);
    }
    for (const auto& group : groups) add_choice(options, choice_of(group), {});
  }
  // We take whatever is left, so nothing after us would get a node.
  options.providers.erase(
      std::ranges::find_if(options.providers, [](const ProviderChoice& choice) { return !choice[0]->factory; }),
      options.providers.end());
}

void bind_devices(OrtApi& api) {
  bind_descriptions(api);
  bind_assignment(api);
  ORTOLAN_BIND(GetAvailableProviders, available_providers);
  ORTOLAN_BIND(ReleaseAvailableProviders, [](char** /*names*/, int /*count*/) {});
  ORTOLAN_BIND(RegisterExecutionProviderLibrary,
               [](OrtEnv& env, Text name, Text path) { libraries().add(name, path, api_base(), env.logger_for({})); });
  ORTOLAN_BIND(UnregisterExecutionProviderLibrary, [](OrtEnv& /*env*/, Text name) { libraries().remove(name); });
  ORTOLAN_BIND(GetEpDevices, [](const OrtEnv& /*env*/, const OrtEpDevice* const*& list, size_t& count) {
    const auto devices = libraries().devices();
    list = devices.data();
    count = devices.size();
  });
  ORTOLAN_BIND(GetNumHardwareDevices, [](const OrtEnv& /*env*/, size_t& out) { out = hardware_devices().size(); });
  ORTOLAN_BIND(GetHardwareDevices, get_hardware);

  ORTOLAN_BIND(CreateSharedAllocator, create_shared_allocator);
  ORTOLAN_BIND(ReleaseSharedAllocator, [](OrtEnv& /*env*/, const OrtEpDevice& device, OrtDeviceMemoryType type) {
    own_memory(device, type);
    libraries().set_shared_allocator(device, type, nullptr);
  });
  ORTOLAN_BIND(CreateSyncStreamForEpDevice, create_stream);
  api.SyncStream_GetHandle = [](OrtSyncStream* stream) { return stream->own->GetHandle(stream->own.get()); };
  api.ReleaseSyncStream = release;
  api.RunOptionsSetSyncStream = [](OrtRunOptions* options, OrtSyncStream* stream) { options->stream = stream; };

  ORTOLAN_BIND(SessionOptionsAppendExecutionProvider_V2,
               [](OrtSessionOptions& options, OrtEnv& /*env*/, const OrtEpDevice* const* devices, size_t count,
                  const char* const* keys, const char* const* values, size_t option_count) {
                 add_choice(options, choice_of(array_argument(devices, count, "the list of devices")),
                            config_from(keys, values, option_count));
               });
  ORTOLAN_BIND(SessionOptionsSetEpSelectionPolicy,
               [](OrtSessionOptions& options, OrtExecutionProviderDevicePolicy policy) { options.policy = policy; });
  ORTOLAN_BIND(SessionOptionsSetEpSelectionPolicyDelegate,
               [](OrtSessionOptions& options, EpSelectionDelegate select, void* state) {
                 options.policy.reset();
                 options.select_devices = select;
                 options.selection_state = state;
               });
  ORTOLAN_BIND(SessionGetMemoryInfoForInputs, memory_of_values<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetMemoryInfoForOutputs, memory_of_values<&Signature::outputs>);
  ORTOLAN_BIND(SessionGetEpDeviceForInputs, devices_of_values<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetEpDeviceForOutputs, devices_of_values<&Signature::outputs>);
  ORTOLAN_BIND(SetEpDynamicOptions, set_dynamic_options);
  // No graph is ever captured.
  ORTOLAN_BIND(SessionReleaseCapturedGraph, [](OrtSession& /*session*/, int /*graph*/) {});
}

}  // namespace ortolan::engine
