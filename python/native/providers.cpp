#include "session.h"
#include "values.h"

// A device is known to Python by its address, which the engine checks.
namespace ortolan::python {
namespace {

using Devices = std::vector<uintptr_t>;

std::vector<const OrtEpDevice*> listed_devices() {
  const OrtEpDevice* const* list = nullptr;
  const auto count = get<size_t>(&OrtApi::GetEpDevices, environment(), &list);
  return {list, list + count};
}

const OrtEpDevice* device_at(uintptr_t address) {
  for (const OrtEpDevice* device : listed_devices()) {
    if (reinterpret_cast<uintptr_t>(device) == address) return device;
  }
  throw Error("the device is not one of a registered library");
}

Pairs pairs_of(const OrtKeyValuePairs* pairs) { return detail::entries_of(api(), pairs); }

nb::list describe_devices() {
  nb::list all;
  for (const OrtEpDevice* device : listed_devices()) {
    const OrtHardwareDevice* hardware = api()->EpDevice_Device(device);
    const OrtMemoryInfo* memory = api()->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT);
    all.append(nb::make_tuple(
        reinterpret_cast<uintptr_t>(device), api()->EpDevice_EpName(device), api()->EpDevice_EpVendor(device),
        pairs_of(api()->EpDevice_EpMetadata(device)), pairs_of(api()->EpDevice_EpOptions(device)), memory != nullptr,
        nb::make_tuple(static_cast<int>(api()->HardwareDevice_Type(hardware)), api()->HardwareDevice_VendorId(hardware),
                       api()->HardwareDevice_Vendor(hardware), api()->HardwareDevice_DeviceId(hardware),
                       pairs_of(api()->HardwareDevice_Metadata(hardware)))));
  }
  return all;
}

void add_provider(LoadOptions& options, const Devices& addresses, const Pairs& settings) {
  std::vector<const OrtEpDevice*> devices;
  std::ranges::transform(addresses, std::back_inserter(devices), device_at);
  detail::append_provider(api(), options.handle.get(), environment(), devices, settings);
}

HeldValue empty_on(uintptr_t device, const Shape& shape, int type) {
  auto* allocator = get<OrtAllocator*>(&OrtApi::GetSharedAllocator, environment(), device_memory(device));
  return {own(get<OrtValue*>(&OrtApi::CreateTensorAsOrtValue, allocator, shape.data(), shape.size(),
                             static_cast<ONNXTensorElementDataType>(type)))};
}

nb::list assignment(const Session& session) {
  nb::list all;
  for (const auto& [provider, nodes] : detail::assignment_of(api(), session.raw())) {
    nb::list described;
    for (const auto& [name, domain, op_type] : nodes)
      described.append(nb::make_tuple(decode(name), decode(domain), decode(op_type)));
    all.append(nb::make_tuple(provider, described));
  }
  return all;
}

// Gives the bytes unless there is a path to write them to.
nb::bytes compile(const LoadOptions& session, const nb::bytes& source, bool is_path, const std::string& target,
                  bool embeds, uint32_t flags, const std::string& data_file, size_t least_external) {
  const OrtCompileApi& compiler = *api()->GetCompileApi();
  OrtModelCompilationOptions* raw = nullptr;
  api().check(compiler.CreateModelCompilationOptionsFromSessionOptions(environment(), session.handle.get(), &raw));
  const Owner<OrtModelCompilationOptions> options(raw, compiler.ReleaseModelCompilationOptions);
  void* bytes = nullptr;
  size_t size = 0;
  api().check(is_path ? compiler.ModelCompilationOptions_SetInputModelPath(raw, source.c_str())
                      : compiler.ModelCompilationOptions_SetInputModelFromBuffer(raw, source.c_str(), source.size()));
  api().check(target.empty()
                  ? compiler.ModelCompilationOptions_SetOutputModelBuffer(raw, api().allocator(), &bytes, &size)
                  : compiler.ModelCompilationOptions_SetOutputModelPath(raw, c_string(target)));
  api().check(compiler.ModelCompilationOptions_SetEpContextEmbedMode(raw, embeds));
  api().check(compiler.ModelCompilationOptions_SetFlags(raw, flags));
  api().check(compiler.ModelCompilationOptions_SetOutputModelExternalInitializersFile(raw, c_string(data_file),
                                                                                      least_external));
  {
    const WithoutLock unlocked;
    api().check(compiler.CompileModel(environment(), raw));
  }
  return nb::bytes(api().owned(static_cast<char*>(bytes)).get(), size);
}

}  // namespace

const OrtMemoryInfo* device_memory(uintptr_t device) {
  return device == 0 ? cpu_memory() : api()->EpDevice_MemoryInfo(device_at(device), OrtDeviceMemoryType_DEFAULT);
}

void bind_providers(nb::module_& module) {
  using Text = const std::string&;
  module.def("register_library", [](Text name, Text path) {
    call(&OrtApi::RegisterExecutionProviderLibrary, environment(), c_string(name), c_string(path));
  });
  module.def("unregister_library",
             [](Text name) { call(&OrtApi::UnregisterExecutionProviderLibrary, environment(), c_string(name)); });
  module.def("describe_devices", describe_devices);
  module.def("add_provider", add_provider);
  module.def("empty_on", empty_on);
  module.def("assignment", assignment);
  module.def("compile_model", compile);
  module.def("set_dynamic_option", [](const Session& session, Text key, Text value) {
    const char* texts[] = {c_string(key), c_string(value)};
    call(&OrtApi::SetEpDynamicOptions, session.raw(), texts, texts + 1, size_t{1});
  });
}

}  // namespace ortolan::python
