#include "capi/handles.h"

struct OrtExternalResourceImporter {
  std::shared_ptr<ortolan::engine::Factory> factory;
  ortolan::engine::PluginOwned<OrtExternalResourceImporterImpl> own;
};

namespace ortolan::engine {
namespace {

using Importer = OrtExternalResourceImporter;
using Own = OrtExternalResourceImporterImpl;

void create_importer(const OrtEpDevice& device, Importer*& out) {
  out = nullptr;
  const auto create = device.factory
                          ? since(24, *device.factory->handle, &OrtEpFactory::CreateExternalResourceImporterForDevice)
                          : nullptr;
  Own* made = nullptr;
  if (create) check_status(create(device.factory->handle.get(), &device, &made));
  if (PluginOwned<Own> own(made); own) out = new Importer{device.factory, std::move(own)};
}

template <auto kMember, class... Arguments>
void pass_on(Importer& importer, Arguments... arguments) {
  const auto function = importer.own.get()->*kMember;
  check(function != nullptr, ErrorCode::NotImplemented, "the plugin's importer cannot do that");
  check_status(function(importer.own.get(), arguments...));
}

template <auto kMember, class Type>
void can_import(const Importer& importer, Type type, bool& out) {
  const auto function = importer.own.get()->*kMember;
  out = function && function(importer.own.get(), type);
}

template <auto kMember, class... Arguments>
void for_graphics(const OrtEpDevice& device, Arguments... arguments) {
  const auto function = device.factory ? since(25, *device.factory->handle, kMember) : nullptr;
  check(function != nullptr, ErrorCode::NotImplemented, "the provider {} shares nothing with graphics",
        quote(device.provider));
  check_status(function(device.factory->handle.get(), &device, arguments...));
}

}  // namespace

void bind_interop(OrtInteropApi& api) {
  using Semaphore = OrtExternalSemaphoreHandle;
  ORTOLAN_BIND(CreateExternalResourceImporterForDevice, create_importer);
  api.ReleaseExternalResourceImporter = release;
  ORTOLAN_BIND(CanImportMemory, can_import<&Own::CanImportMemory, OrtExternalMemoryHandleType>);
  ORTOLAN_BIND(ImportMemory,
               pass_on<&Own::ImportMemory, const OrtExternalMemoryDescriptor*, OrtExternalMemoryHandle**>);
  api.ReleaseExternalMemoryHandle = [](OrtExternalMemoryHandle* memory) {
    memory && memory->Release ? memory->Release(memory) : void();
  };
  ORTOLAN_BIND(CreateTensorFromMemory, pass_on<&Own::CreateTensorFromMemory, const OrtExternalMemoryHandle*,
                                               const OrtExternalTensorDescriptor*, OrtValue**>);
  ORTOLAN_BIND(CanImportSemaphore, can_import<&Own::CanImportSemaphore, OrtExternalSemaphoreType>);
  ORTOLAN_BIND(ImportSemaphore, pass_on<&Own::ImportSemaphore, const OrtExternalSemaphoreDescriptor*, Semaphore**>);
  api.ReleaseExternalSemaphoreHandle = [](Semaphore* semaphore) {
    semaphore && semaphore->Release ? semaphore->Release(semaphore) : void();
  };
  ORTOLAN_BIND(WaitSemaphore, pass_on<&Own::WaitSemaphore, Semaphore*, OrtSyncStream*, uint64_t>);
  ORTOLAN_BIND(SignalSemaphore, pass_on<&Own::SignalSemaphore, Semaphore*, OrtSyncStream*, uint64_t>);
  ORTOLAN_BIND(InitGraphicsInteropForEpDevice,
               for_graphics<&OrtEpFactory::InitGraphicsInterop, const OrtGraphicsInteropConfig*>);
  ORTOLAN_BIND(DeinitGraphicsInteropForEpDevice, for_graphics<&OrtEpFactory::DeinitGraphicsInterop>);
}

}  // namespace ortolan::engine
