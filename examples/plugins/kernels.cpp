// A provider with a kernel registry. It offers two devices: a simulated accelerator, and the processor.
#include <climits>

#include "device.h"

namespace example {
namespace {

// Runs the work on the stream, if the kernel has one.
void launch(OrtKernelContext* context, std::function<void()> work) {
  get<void*>(ort->KernelContext_GetGPUComputeStream, context) ? Queue::post(std::move(work)) : work();
}

struct Kernel : OrtKernelImpl {
  using Run = void (*)(Kernel& self, OrtKernelContext* context);

  explicit Kernel(Run run) : OrtKernelImpl{}, run(run) {
    ort_version_supported = ORT_API_VERSION;
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) {
      return guarded([&] { static_cast<Kernel*>(self)->run(*static_cast<Kernel*>(self), context); });
    };
    Release = [](OrtKernelImpl* self) { delete static_cast<Kernel*>(self); };
  }

  Run run;
  std::span<const float> reciprocals;
};

void relu(Kernel& /*self*/, OrtKernelContext* context) {
  const auto x = elements<float>(input(context, 0));
  const auto y = elements<float>(output(context, 0, shape_of(input(context, 0))));
  launch(context, [=] { std::ranges::transform(x, y.begin(), [](float value) { return std::max(value, 0.0F); }); });
}

// The divisor repeats along the leading axes.
void divide(Kernel& self, OrtKernelContext* context) {
  const auto x = elements<float>(input(context, 0));
  const auto y = elements<float>(output(context, 0, shape_of(input(context, 0))));
  const bool is_packed = !self.reciprocals.empty();
  const std::span<const float> other = is_packed ? self.reciprocals : elements<const float>(input(context, 1));
  launch(context, [=] {
    for (size_t i = 0; i < x.size(); ++i)
      y[i] = is_packed ? x[i] * other[i % other.size()] : x[i] / other[i % other.size()];
  });
}

OrtStatus* pack_divisor(OrtKernelImpl* /*self*/, const OrtValue* weight, int index, OrtAllocator* allocator,
                        OrtSharedPrePackedWeightCache* cache, bool* is_packed) {
  return guarded([&] {
    if (!(*is_packed = index == 1 && cache != nullptr && !is_ours(ep_api->Value_GetMemoryDevice(weight))))
      return;  // NOLINT(bugprone-assignment-in-if-condition)
    size_t size = bytes_of(weight);
    void* buffer = allocator->Alloc(allocator, size);
    std::ranges::transform(elements<float>(weight), static_cast<float*>(buffer), [](float value) { return 1 / value; });
    ok(ep_api->SharedPrePackedWeightCache_StoreWeightData(cache, &buffer, &size, 1));
  });
}

void reshape(Kernel& /*self*/, OrtKernelContext* context) {
  const auto* sizes = static_cast<const int64_t*>(data_of(input(context, 1)));
  const auto x = elements<float>(input(context, 0));
  const size_t rank = bytes_of(input(context, 1)) / sizeof(int64_t);
  const auto y = elements<float>(output(context, 0, {sizes, sizes + rank}));
  expect(x.size() == y.size(), "the sizes must all be given");
  if (x.data() != y.data()) launch(context, [=] { std::ranges::copy(x, y.begin()); });
}

void shape(Kernel& /*self*/, OrtKernelContext* context) {
  const std::vector<int64_t> sizes = shape_of(input(context, 0));
  std::ranges::copy(sizes, static_cast<int64_t*>(data_of(output(context, 0, {std::ssize(sizes)}))));
}

void channels_last_peaks(Kernel& /*self*/, OrtKernelContext* context) {
  std::vector<int64_t> sizes = shape_of(input(context, 0));
  const size_t channels = sizes.back();
  std::fill(sizes.begin() + 1, sizes.end() - 1, 1);
  const auto x = elements<float>(input(context, 0));
  const auto y = elements<float>(output(context, 0, sizes));
  launch(context, [=, image = x.size() / sizes[0]] {
    for (size_t i = 0; i < x.size(); ++i) {
      float& peak = y[i / image * channels + i % channels];
      peak = i % image < channels ? x[i] : std::max(peak, x[i]);
    }
  });
}

OrtStatus* create_kernel(void* run, const OrtKernelInfo* info, OrtKernelImpl** made) {
  return guarded([&] {
    const auto* provider = get<const OrtEp*>(ep_api->KernelInfo_GetEp, info);
    expect(std::string_view(provider->GetName(provider)).starts_with("Example"), "the kernel is another provider's");
    *made = new Kernel(reinterpret_cast<Kernel::Run>(run));
    if (run != reinterpret_cast<void*>(divide)) return;
    (*made)->PrePackWeight = pack_divisor;
    (*made)->SetSharedPrePackedWeight = [](OrtKernelImpl* self, const void* const* buffers, const size_t* sizes, size_t,
                                           int) {
      static_cast<Kernel*>(self)->reciprocals = {static_cast<const float*>(buffers[0]), sizes[0] / sizeof(float)};
      return OrtStatusPtr();
    };
  });
}

OrtStatus* create_if(void* /*state*/, const OrtKernelInfo* info, OrtKernelImpl** made) {
  // The first one only shows how a kernel is given back.
  return guarded([&] {
    ep_api->ReleaseKernelImpl(get<OrtKernelImpl*>(ep_api->CreateIfKernel, info));
    ok(ep_api->CreateIfKernel(info, made));
  });
}

OrtStatus* create_loop(void* is_on_device, const OrtKernelInfo* info, OrtKernelImpl** made) {
  struct Helper : OrtLoopKernelHelper {
    bool is_on_device;
  };
  const auto concatenate = [](OrtLoopKernelHelper* self, void*, const OrtValue* const* parts, size_t count, void* all,
                              size_t) {
    return guarded([&] {
      ok(Queue::drain());
      auto* to = static_cast<char*>(static_cast<Helper*>(self)->is_on_device ? toggled(all) : all);
      for (const OrtValue* part : std::span(parts, count)) to = std::ranges::copy(elements<char>(part), to).out;
    });
  };
  return ep_api->CreateLoopKernel(
      info,
      new Helper{{ORT_API_VERSION, [](OrtLoopKernelHelper* self) { delete static_cast<Helper*>(self); }, concatenate},
                 is_on_device != nullptr},
      made);
}

OrtStatus* create_scan(void* /*state*/, const OrtKernelInfo* info, OrtKernelImpl** made) {
  const auto transpose = [](OrtScanKernelHelper*, const size_t*, size_t, const OrtValue*, OrtSyncStream*, OrtValue*) {
    return ort->CreateStatus(ORT_NOT_IMPLEMENTED, "it scans only along the first axis");
  };
  return ep_api->CreateScanKernel(
      info, new OrtScanKernelHelper{ORT_API_VERSION, [](OrtScanKernelHelper* self) { delete self; }, transpose}, made);
}

// The name of the constraint that an operator's first input and output have in common, which must allow float32.
std::string constraint_of(const char* op_type, int version) {
  using Constraint = const OrtOpSchemaTypeConstraint*;
  const std::unique_ptr<OrtOpSchema, void (*)(OrtOpSchema*)> owner(
      get<OrtOpSchema*>(ep_api->GetOpSchema, op_type, version, ""), ep_api->ReleaseOpSchema);
  const OrtOpSchema* schema = owner.get();
  expect(schema && get<int>(ep_api->OpSchema_GetSinceVersion, schema) == version, "the operator has no such version");
  expect(get<size_t>(ep_api->OpSchema_GetNumInputs, schema) > 0 &&
             get<size_t>(ep_api->OpSchema_GetNumOutputs, schema) == 1,
         "it must have one output");
  const auto own = get<Constraint>(ep_api->OpSchema_GetInputTypeConstraint, schema, size_t{0});
  const std::string name = get<const char*>(ep_api->OpSchemaTypeConstraint_GetTypeParamName, own);
  const std::string port = get<const char*>(ep_api->OpSchema_GetInputName, schema, size_t{0}) + std::string(" to ") +
                           get<const char*>(ep_api->OpSchema_GetOutputName, schema, size_t{0});
  size_t listed = 0;
  for (size_t i = 0; i < get<size_t>(ep_api->OpSchema_GetTypeConstraintCount, schema); ++i)
    listed += get<Constraint>(ep_api->OpSchema_GetTypeConstraint, schema, i) == own ? 1 : 0;
  const size_t* places = nullptr;
  expect(listed == 1 && get<size_t>(ep_api->OpSchemaTypeConstraint_GetInputIndices, own, &places) > 0 && places[0] == 0,
         port);
  const bool is_shared = get<Constraint>(ep_api->OpSchema_GetOutputTypeConstraint, schema, size_t{0}) == own;
  expect(get<size_t>(ep_api->OpSchemaTypeConstraint_GetOutputIndices, own, &places) == (is_shared ? 1 : 0), port);
  const char* const* types = nullptr;
  const auto count = get<size_t>(ep_api->OpSchemaTypeConstraint_GetAllowedTypes, own, &types);
  expect(std::count(types, types + count, std::string("tensor(float)")) == 1, port);
  return name;
}

struct Kernels : OrtEp {
  static constexpr const char* kName = "ExampleKernels";
  static constexpr const char* kChannelsLast = "com.ms.internal.nhwc";

  Kernels(const OrtHardwareDevice* hardware, const OrtSessionOptions* /*options*/)
      : OrtEp{}, registry(get<OrtKernelRegistry*>(ep_api->CreateKernelRegistry), ep_api->ReleaseKernelRegistry) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) { return kName; };
    GetCapability = [](OrtEp*, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
      return guarded([&] { claim(graph, claims); });
    };
    GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** out) {
      return guarded([&] { *out = static_cast<Kernels*>(self)->registry.get(); });
    };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* out) { return guarded([&] { *out = OrtEpDataLayout_NHWC; }); };
    add_kernels(ort->HardwareDevice_Type(hardware) == OrtHardwareDeviceType_GPU);
  }

  void add(const char* domain, const char* op_type, int version, OrtKernelCreateFunc create, void* state,
           const std::function<void(OrtKernelDefBuilder*)>& more = {}) const {
    const std::unique_ptr<OrtKernelDefBuilder, void (*)(OrtKernelDefBuilder*)> owner(
        get<OrtKernelDefBuilder*>(ep_api->CreateKernelDefBuilder), ep_api->ReleaseKernelDefBuilder);
    OrtKernelDefBuilder* builder = owner.get();
    ok(ep_api->KernelDefBuilder_SetDomain(builder, domain));
    ok(ep_api->KernelDefBuilder_SetOperatorType(builder, op_type));
    ok(ep_api->KernelDefBuilder_SetSinceVersion(builder, version, INT_MAX));
    ok(ep_api->KernelDefBuilder_SetExecutionProvider(builder, kName));
    const auto* floats = get<const OrtDataType*>(ep_api->GetTensorDataType, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    if (create == create_kernel)
      ok(ep_api->KernelDefBuilder_AddTypeConstraint(builder, constraint_of(op_type, version).c_str(), &floats, 1));
    if (more) more(builder);
    const std::unique_ptr<OrtKernelDef, void (*)(OrtKernelDef*)> definition(
        get<OrtKernelDef*>(ep_api->KernelDefBuilder_Build, builder), ep_api->ReleaseKernelDef);
    ok(ep_api->KernelRegistry_AddKernel(registry.get(), definition.get(), create, state));
  }

  void add_kernels(bool is_on_device) {
    const auto state = [](Kernel::Run run) { return reinterpret_cast<void*>(run); };
    const auto host_inputs = [](std::vector<size_t> indices) {
      return [indices = std::move(indices)](OrtKernelDefBuilder* builder) {
        for (const size_t index : indices)
          ok(ep_api->KernelDefBuilder_SetInputMemType(builder, index, OrtMemTypeCPUInput));
      };
    };
    const int first = 0;
    add("", "Relu", 14, create_kernel, state(relu),
        [&](auto* builder) { ok(ep_api->KernelDefBuilder_AddInputOutputMutableAliases(builder, &first, &first, 1)); });
    add("", "Div", 14, create_kernel, state(divide));
    add("", "Reshape", 21, create_kernel, state(reshape), [&](auto* builder) {
      host_inputs({1})(builder);
      ok(ep_api->KernelDefBuilder_AddInputOutputAliases(builder, &first, &first, 1));
    });
    add("", "Shape", 21, create_kernel, state(shape),
        [](auto* builder) { ok(ep_api->KernelDefBuilder_SetOutputMemType(builder, 0, OrtMemTypeCPUOutput)); });
    // The node is claimed in its standard form, and comes back in the other.
    for (const char* domain : {"", kChannelsLast})
      add(domain, "GlobalMaxPool", 1, create_kernel, state(channels_last_peaks));
    add("", "If", 21, create_if, nullptr, host_inputs({0}));
    add("", "Loop", 21, create_loop, is_on_device ? this : nullptr, host_inputs({0, 1}));
    add("", "Scan", 21, create_scan, nullptr);
  }

  static void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
    for (const OrtNode* node : nodes_of(graph)) {
      const auto* kernel = get<const OrtKernelDef*>(ep_api->EpGraphSupportInfo_LookUpKernel, claims, node);
      if (kernel == nullptr) continue;
      int first = 0;
      expect(get<int>(ep_api->KernelDef_GetSinceVersion, kernel, &first) == INT_MAX &&
                 first == get<int>(ort->Node_GetSinceVersion, node),
             "the kernel is of another version");
      expect(type_of(node) == ep_api->KernelDef_GetOperatorType(kernel) &&
                 std::string(kName) == ep_api->KernelDef_GetExecutionProvider(kernel) &&
                 std::strcmp(get<const char*>(ort->Node_GetDomain, node), ep_api->KernelDef_GetDomain(kernel)) == 0,
             "the kernel is for another node");
      expect((get<OrtMemType>(ep_api->KernelDef_GetOutputMemType, kernel, size_t{0}) == OrtMemTypeCPUOutput) ==
                 (type_of(node) == "Shape"),
             "the output is elsewhere");
      expect(type_of(node) != "Reshape" ||
                 get<OrtMemType>(ep_api->KernelDef_GetInputMemType, kernel, size_t{1}) == OrtMemTypeCPUInput,
             "the sizes are elsewhere");
      ok(ep_api->EpGraphSupportInfo_AddSingleNode(claims, node));
    }
  }

  std::unique_ptr<OrtKernelRegistry, void (*)(OrtKernelRegistry*)> registry;
};

struct KernelFactory : Factory<Kernels> {
  KernelFactory()
      : accelerator(get<OrtHardwareDevice*>(ep_api->CreateHardwareDevice, OrtHardwareDeviceType_GPU, 0xe8a0U, 1U,
                                            "Example", nullptr),
                    ep_api->ReleaseHardwareDevice) {
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                             OrtEpDevice** devices, size_t, size_t* count) {
      return guarded([&] {
        // The environment's settings become the devices' metadata.
        const std::unique_ptr<OrtKeyValuePairs, void (*)(OrtKeyValuePairs*)> settings(
            get<OrtKeyValuePairs*>(ep_api->GetEnvConfigEntries), ort->ReleaseKeyValuePairs);
        std::unique_ptr<OrtEpDevice, void (*)(OrtEpDevice*)> own(
            get<OrtEpDevice*>(ep_api->CreateEpDevice, self, static_cast<KernelFactory*>(self)->accelerator.get(),
                              settings.get(), nullptr),
            ep_api->ReleaseEpDevice);
        ok(ep_api->EpDevice_AddAllocatorInfo(own.get(), device_memory()));
        devices[1] = get<OrtEpDevice*>(ep_api->CreateEpDevice, self, processor_among({hardware, hardware_count}),
                                       settings.get(), nullptr);
        devices[0] = own.release();
        *count = 2;
      });
    };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator** made) {
      return guarded([&] { *made = new_allocator(); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) { delete allocator; };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** made) {
      return guarded([&] { *made = new_transfer(); });
    };
    IsStreamAware = [](const OrtEpFactory*) { return true; };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice* device, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** made) {
      return guarded([&] { *made = is_ours(device) ? new_stream() : nullptr; });
    };
  }

  std::unique_ptr<OrtHardwareDevice, void (*)(OrtHardwareDevice*)> accelerator;
};

}  // namespace
}  // namespace example

EXAMPLE_EXPORT_FACTORY(example::KernelFactory)
