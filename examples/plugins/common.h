#pragma once

#include <ortolan/abi.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

// What both example plugins need. They load into Ortolan and into ONNX Runtime alike.
namespace example {

inline const OrtApi* ort = nullptr;
inline const OrtEpApi* ep_api = nullptr;

inline void expect(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error(what);
}

inline void ok(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, ort->ReleaseStatus);
  if (status) throw std::runtime_error(ort->GetErrorMessage(status));
}

// Calls a function whose last parameter receives the result.
template <class Result>
Result get(auto function, auto... arguments) {
  Result result{};
  ok(function(arguments..., &result));
  return result;
}

template <class Item>
std::vector<const Item*> list(auto count, auto fill, const auto* owner) {
  std::vector<const Item*> items(get<size_t>(count, owner));
  if (!items.empty()) ok(fill(owner, items.data(), items.size()));
  return items;
}

// No exception may leave a plugin.
OrtStatus* guarded(const auto& work) noexcept try {
  work();
  return nullptr;
} catch (const std::exception& error) {
  return ort->CreateStatus(ORT_EP_FAIL, error.what());
}

inline std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list<OrtNode>(ort->Graph_GetNumNodes, ort->Graph_GetNodes, graph);
}
inline std::string type_of(const OrtNode* node) { return get<const char*>(ort->Node_GetOperatorType, node); }

inline std::vector<int64_t> shape_of(const OrtValue* value) {
  ONNXTensorElementDataType type{};
  const int64_t* sizes = nullptr;
  size_t rank = 0;
  ok(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank));
  return {sizes, sizes + rank};
}

inline size_t bytes_of(const OrtValue* value) { return get<size_t>(ort->GetTensorSizeInBytes, value); }
inline void* data_of(const OrtValue* value) { return const_cast<void*>(get<const void*>(ort->GetTensorData, value)); }
inline const OrtValue* input(OrtKernelContext* context, size_t index) {
  return get<const OrtValue*>(ort->KernelContext_GetInput, context, index);
}

inline OrtValue* output(OrtKernelContext* context, size_t index, const std::vector<int64_t>& shape) {
  return get<OrtValue*>(ort->KernelContext_GetOutput, context, index, shape.data(), shape.size());
}

// Empty if it is not set.
inline std::string config(const OrtSessionOptions* options, const std::string& key) {
  if (get<int>(ort->HasSessionConfigEntry, options, key.c_str()) == 0) return {};
  std::string text(get<size_t>(ort->GetSessionConfigEntry, options, key.c_str(), nullptr), '\0');
  size_t size = text.size();
  ok(ort->GetSessionConfigEntry(options, key.c_str(), text.data(), &size));
  return text.substr(0, size - 1);
}

// A factory without memory or streams. `Provider` derives from OrtEp, and has a name.
template <class Provider>
struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) { return Provider::kName; };
    GetVendor = [](const OrtEpFactory*) { return "Example"; };
    GetVendorId = [](const OrtEpFactory*) { return uint32_t{0xe8a0}; };
    GetVersion = [](const OrtEpFactory*) { return "1.0.0"; };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const* hardware, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger*,
                  OrtEp** ep) { return guarded([&] { *ep = new Provider(hardware[0], options); }); };
    ReleaseEp = [](OrtEpFactory*, OrtEp* ep) { delete static_cast<Provider*>(ep); };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator** made) {
      return guarded([&] { *made = nullptr; });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** made) { return guarded([&] { *made = nullptr; }); };
    IsStreamAware = [](const OrtEpFactory*) { return false; };
  }
};

inline const OrtHardwareDevice* processor_among(std::span<const OrtHardwareDevice* const> hardware) {
  return *std::ranges::find(hardware, OrtHardwareDeviceType_CPU, ort->HardwareDevice_Type);
}

template <class Own>
OrtStatus* create_factory(const OrtApiBase* base, OrtEpFactory** factories, size_t* count) {
  ort = base->GetApi(ORT_API_VERSION);
  if (ort == nullptr) return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, "the plugin needs a newer API");
  ep_api = ort->GetEpApi();
  *count = 1;
  return guarded([&] { factories[0] = new Own(); });
}

}  // namespace example

#define EXAMPLE_EXPORT_FACTORY(Own)                                                                             \
  extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(                                       \
      const char*, const OrtApiBase* base, const OrtLogger*, OrtEpFactory** factories, size_t, size_t* count) { \
    return example::create_factory<Own>(base, factories, count);                                                \
  }                                                                                                             \
  extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {                \
    delete static_cast<Own*>(factory); /* NOLINT(bugprone-macro-parentheses) */                                 \
    return nullptr;                                                                                             \
  }
