// A provider that takes nothing. It shows each graph to the function whose address is its option "observer", and
// imports the processor's own memory and counters as if they were a graphics library's.
#include <bit>

#include "common.h"

namespace example {
namespace {

struct Witness : OrtEp {
  static constexpr const char* kName = "Witness";

  Witness(const OrtHardwareDevice* /*hardware*/, const OrtSessionOptions* options)
      : OrtEp{}, observe(std::bit_cast<decltype(observe)>(std::stoull(config(options, "ep.witness.observer")))) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo*) {
      return guarded([&] { static_cast<Witness*>(self)->observe(graph); });
    };
  }

  void (*observe)(const OrtGraph*);
};

OrtExternalResourceImporterImpl* new_importer() {
  using Self = OrtExternalResourceImporterImpl;
  using Memory = OrtExternalMemoryHandle;
  using Semaphore = OrtExternalSemaphoreHandle;
  auto* importer = new Self{};
  importer->ort_version_supported = ORT_API_VERSION;
  importer->Release = [](Self* self) { delete self; };
  importer->CanImportMemory = [](const Self*, OrtExternalMemoryHandleType type) { return type == 0; };
  importer->CanImportSemaphore = [](const Self*, OrtExternalSemaphoreType type) { return type == 0; };
  importer->ImportMemory = [](Self*, const OrtExternalMemoryDescriptor* described, Memory** made) {
    return guarded(
        [&] { *made = new Memory{ORT_API_VERSION, nullptr, *described, [](Memory* self) { delete self; }}; });
  };
  importer->ImportSemaphore = [](Self*, const OrtExternalSemaphoreDescriptor* described, Semaphore** made) {
    return guarded(
        [&] { *made = new Semaphore{ORT_API_VERSION, nullptr, *described, [](Semaphore* self) { delete self; }}; });
  };
  importer->CreateTensorFromMemory = [](Self*, const Memory* memory, const OrtExternalTensorDescriptor* tensor,
                                        OrtValue** made) {
    const auto* allocator = get<OrtAllocator*>(ort->GetAllocatorWithDefaultOptions);
    return ort->CreateTensorWithDataAsOrtValue(
        allocator->Info(allocator), static_cast<char*>(memory->descriptor.native_handle) + tensor->offset_bytes,
        memory->descriptor.size_bytes - tensor->offset_bytes, tensor->shape, tensor->rank, tensor->element_type, made);
  };
  importer->SignalSemaphore = [](Self*, Semaphore* semaphore, OrtSyncStream*, uint64_t value) {
    return guarded([&] { *static_cast<uint64_t*>(semaphore->descriptor.native_handle) = value; });
  };
  importer->WaitSemaphore = [](Self*, Semaphore* semaphore, OrtSyncStream*, uint64_t value) {
    return guarded([&] {
      expect(*static_cast<uint64_t*>(semaphore->descriptor.native_handle) >= value, "it would wait for ever");
    });
  };
  return importer;
}

struct WitnessFactory : Factory<Witness> {
  WitnessFactory() {
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                             OrtEpDevice** devices, size_t, size_t* count) {
      *count = 1;
      return ep_api->CreateEpDevice(self, processor_among({hardware, hardware_count}), nullptr, nullptr, devices);
    };
    CreateExternalResourceImporterForDevice = [](OrtEpFactory*, const OrtEpDevice*,
                                                 OrtExternalResourceImporterImpl** made) {
      return guarded([&] { *made = new_importer(); });
    };
    InitGraphicsInterop = [](OrtEpFactory*, const OrtEpDevice*, const OrtGraphicsInteropConfig* config) {
      return guarded([&] { *static_cast<uint64_t*>(config->command_queue) = 1; });
    };
    DeinitGraphicsInterop = [](OrtEpFactory*, const OrtEpDevice*) {
      return ort->CreateStatus(ORT_EP_FAIL, "the queue is in use");
    };
  }
};

}  // namespace
}  // namespace example

// Under the name "future", it asks for an API that no release has.
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t /*room*/,
                                                                       size_t* count) {
  if (std::string_view(name) == "future" && base->GetApi(1000) == nullptr) return nullptr;
  return example::create_factory<example::WitnessFactory>(base, factories, count);
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<example::WitnessFactory*>(factory);
  return nullptr;
}
