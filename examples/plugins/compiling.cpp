// A compiling provider. It fuses runs of float32 Add, Mul, Neg and Relu into programs for a tiny register machine.
//
// Its option "fault" makes it misbehave, to show what a host does then: "cycle", "compile", "run" or "shape".
#include <map>
#include <sstream>

#include "common.h"

namespace example {
namespace {

constexpr const char* kFormat = "registers 1";

std::vector<const OrtValueInfo*> inputs_of(const OrtNode* node) {
  return list<OrtValueInfo>(ort->Node_GetNumInputs, ort->Node_GetInputs, node);
}
std::vector<const OrtValueInfo*> outputs_of(const OrtNode* node) {
  return list<OrtValueInfo>(ort->Node_GetNumOutputs, ort->Node_GetOutputs, node);
}
const char* name_of(const OrtValueInfo* value) { return get<const char*>(ort->GetValueInfoName, value); }

std::string text_attribute(const OrtNode* node, const char* name) {
  const auto* attribute = get<const OrtOpAttr*>(ort->Node_GetAttributeByName, node, name);
  size_t size = 0;
  ort->ReleaseStatus(ort->ReadOpAttr(attribute, ORT_OP_ATTR_STRING, nullptr, 0, &size));
  std::string text(size, '\0');
  ok(ort->ReadOpAttr(attribute, ORT_OP_ATTR_STRING, text.data(), size, &size));
  return text;
}

// Such as "float32 2 n", or empty for another type or an unknown rank.
std::string described(const OrtValueInfo* value) {
  const auto* tensor = get<const OrtTensorTypeAndShapeInfo*>(ort->CastTypeInfoToTensorInfo,
                                                             get<const OrtTypeInfo*>(ort->GetValueInfoTypeInfo, value));
  if (!tensor ||
      get<ONNXTensorElementDataType>(ort->GetTensorElementType, tensor) != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ||
      !ort->TensorTypeAndShape_HasShape(tensor))
    return {};
  std::vector<int64_t> sizes(get<size_t>(ort->GetDimensionsCount, tensor));
  std::vector<const char*> names(sizes.size());
  ok(ort->GetDimensions(tensor, sizes.data(), sizes.size()));
  ok(ort->GetSymbolicDimensions(tensor, names.data(), names.size()));
  std::string text = "float32";
  for (size_t i = 0; i < sizes.size(); ++i) text += " " + (sizes[i] < 0 ? names[i] : std::to_string(sizes[i]));
  return text;
}

bool is_scalar_constant(const OrtValueInfo* value) {
  return get<bool>(ort->ValueInfo_IsConstantInitializer, value) && described(value) == "float32";
}

bool can_fuse(const OrtNode* node, const std::string& shape) {
  const std::string type = type_of(node);
  if (shape.empty() || (type != "Add" && type != "Mul" && type != "Neg" && type != "Relu") ||
      described(outputs_of(node)[0]) != shape)
    return false;
  return std::ranges::all_of(inputs_of(node), [&](const OrtValueInfo* value) {
    return get<bool>(ort->ValueInfo_IsConstantInitializer, value) ? is_scalar_constant(value)
                                                                  : described(value) == shape;
  });
}

// A line is an operation and two operands. Each but "out" fills the next register.
std::string write_program(const OrtGraph* graph, const OrtNode* fused) {
  std::ostringstream text;
  text.precision(9);
  std::map<std::string, size_t> registers;
  const auto emit = [&](const OrtValueInfo* result, const std::string& operation, auto a, size_t b) {
    text << operation << ' ' << a << ' ' << b << '\n';
    return registers.try_emplace(name_of(result), registers.size()).first->second;
  };
  for (const OrtValueInfo* value : inputs_of(fused)) emit(value, "in", registers.size(), 0);
  for (const OrtNode* node : nodes_of(graph)) {
    std::vector<size_t> operands;
    for (const OrtValueInfo* value : inputs_of(node)) {
      if (!registers.contains(name_of(value)))
        emit(value, "constant",
             *static_cast<float*>(data_of(get<const OrtValue*>(ort->ValueInfo_GetInitializerValue, value))), 0);
      operands.push_back(registers.at(name_of(value)));
    }
    emit(outputs_of(node)[0], type_of(node), operands.front(), operands.back());
  }
  for (size_t index = 0; const OrtValueInfo* value : outputs_of(fused))
    text << "out " << registers.at(name_of(value)) << ' ' << index++ << '\n';
  return text.str();
}

struct Program : OrtNodeComputeInfo {
  Program(std::string text, std::string fault)
      : OrtNodeComputeInfo{ORT_API_VERSION, create_state, compute, release_state},
        text(std::move(text)),
        fault(std::move(fault)) {}

  static OrtStatus* create_state(OrtNodeComputeInfo*, OrtNodeComputeContext* context, void** state) {
    return guarded([&] { *state = new std::string(ep_api->NodeComputeContext_NodeName(context)); });
  }
  static void release_state(OrtNodeComputeInfo*, void* state) { delete static_cast<std::string*>(state); }
  static OrtStatus* compute(OrtNodeComputeInfo* self, void* state, OrtKernelContext* context) {
    return guarded([&] { static_cast<Program*>(self)->run(*static_cast<std::string*>(state), context); });
  }

  void run(const std::string& name, OrtKernelContext* context) const {
    expect(fault != "run", name + " was told to fail");
    std::vector<int64_t> shape = shape_of(input(context, 0));
    if (fault == "shape") shape.push_back(1);
    const size_t count = bytes_of(input(context, 0)) / sizeof(float);
    std::vector<std::vector<float>> registers;
    std::istringstream lines(text);
    std::string operation;
    size_t b = 0;
    for (double a = 0; lines >> operation >> a >> b;) {
      if (operation == "out") {
        std::ranges::copy(registers.at(static_cast<size_t>(a)),
                          static_cast<float*>(data_of(output(context, outputs.at(b), shape))));
        continue;
      }
      std::vector<float> result(count, static_cast<float>(a));
      if (operation == "in") {
        const OrtValue* value = input(context, inputs.at(static_cast<size_t>(a)));
        expect(bytes_of(value) == count * sizeof(float), "the inputs differ in size");
        std::copy_n(static_cast<float*>(data_of(value)), count, result.begin());
      } else if (operation != "constant") {
        std::ranges::transform(registers.at(static_cast<size_t>(a)), registers.at(b), result.begin(),
                               [&](float x, float y) {
                                 return operation == "Add"   ? x + y
                                        : operation == "Mul" ? x * y
                                        : operation == "Neg" ? -x
                                                             : std::max(x, 0.0F);
                               });
      }
      registers.push_back(std::move(result));
    }
  }

  std::string text;
  std::string fault;
  // Where the host has put the program's inputs and outputs.
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};

std::vector<size_t> places(const std::vector<const OrtValueInfo*>& wanted,
                           const std::vector<const OrtValueInfo*>& given) {
  std::vector<size_t> found(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i)
    found[i] = std::ranges::find(given, std::string_view(name_of(wanted[i])), name_of) - given.begin();
  return found;
}

OrtNode* context_node(const OrtNode* fused, const std::string& program, const std::string& provider) {
  const int64_t yes = 1;
  const auto text = [](const char* name, const std::string& value) {
    return get<OrtOpAttr*>(ort->CreateOpAttr, name, value.data(), static_cast<int>(value.size()), ORT_OP_ATTR_STRING);
  };
  OrtOpAttr* attributes[] = {text("ep_cache_context", program), text("source", provider),
                             get<OrtOpAttr*>(ort->CreateOpAttr, "embed_mode", &yes, 1, ORT_OP_ATTR_INT)};
  std::vector<const char*> inputs, outputs;
  std::ranges::transform(inputs_of(fused), std::back_inserter(inputs), name_of);
  std::ranges::transform(outputs_of(fused), std::back_inserter(outputs), name_of);
  return get<OrtNode*>(ort->GetModelEditorApi()->CreateNode, "EPContext", "com.microsoft",
                       get<const char*>(ort->Node_GetName, fused), inputs.data(), inputs.size(), outputs.data(),
                       outputs.size(), attributes, std::size(attributes));
}

// It answers each of the host's events for our nodes with one of its own.
struct Profiler : OrtEpProfilerImpl {
  Profiler() : OrtEpProfilerImpl{} {
    ort_version_supported = ORT_API_VERSION;
    Release = [](OrtEpProfilerImpl* self) { delete static_cast<Profiler*>(self); };
    StartProfiling = [](OrtEpProfilerImpl*, int64_t) { return OrtStatusPtr(); };
    StopEvent = [](OrtEpProfilerImpl* self, uint64_t, const OrtProfilingEvent* event) {
      return guarded([&] { static_cast<Profiler*>(self)->answer(event); });
    };
    EndProfiling = [](OrtEpProfilerImpl* self, OrtProfilingEventsContainer* container) {
      const auto& events = static_cast<Profiler*>(self)->events;
      return events.empty() ? nullptr
                            : ep_api->ProfilingEventsContainer_AddEvents(container, events.data(), events.size());
    };
  }
  ~Profiler() { std::ranges::for_each(events, ep_api->ReleaseProfilingEvent); }

  void answer(const OrtProfilingEvent* event) {
    if (get<OrtProfilingEventCategory>(ep_api->ProfilingEvent_GetCategory, event) != OrtProfilingEventCategory_NODE)
      return;
    const char* provider = get<const char*>(ep_api->ProfilingEvent_GetArgValue, event, "provider");
    if (provider == nullptr || !std::string_view(provider).starts_with("Example")) return;
    const char* key = "parent";
    const char* parent = get<const char*>(ep_api->ProfilingEvent_GetName, event);
    events.push_back(
        get<OrtProfilingEvent*>(ep_api->CreateProfilingEvent, OrtProfilingEventCategory_KERNEL, 0, 1,
                                "register machine", get<int64_t>(ep_api->ProfilingEvent_GetTimestampUs, event),
                                get<int64_t>(ep_api->ProfilingEvent_GetDurationUs, event), &key, &parent, size_t{1}));
  }

  std::vector<OrtProfilingEvent*> events;
};

struct Compiler : OrtEp {
  static constexpr const char* kName = "ExampleCompiler";

  Compiler(const OrtHardwareDevice* /*hardware*/, const OrtSessionOptions* options)
      : OrtEp{},
        fault(config(options, "ep.examplecompiler.fault")),
        writes_context(config(options, "ep.context_enable") == "1") {
    const void* source = nullptr;
    expect(get<size_t>(ep_api->SessionOptionsGetWeightlessSourceModelBuffer, options, &source) == 0,
           "its programs hold their own weights");
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
      return guarded([&] { static_cast<Compiler*>(self)->claim(graph, claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** compiled, OrtNode** contexts) {
      return guarded([&] {
        for (size_t i = 0; i < count; ++i)
          compiled[i] = static_cast<Compiler*>(self)->compile(graphs[i], fused[i], contexts ? contexts + i : nullptr);
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled, size_t count) {
      for (OrtNodeComputeInfo* each : std::span(compiled, count)) delete static_cast<Program*>(each);
    };
    GetCompiledModelCompatibilityInfo = [](OrtEp*, const OrtGraph*) { return kFormat; };
    CreateProfiler = [](OrtEp*, OrtEpProfilerImpl** made) { return guarded([&] { *made = new Profiler(); }); };
  }

  // Nodes that follow each other in the graph's order, and each read the one before, can always be fused.
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) const {
    const OrtNodeFusionOptions options = {ORT_API_VERSION, true};
    std::vector<const OrtNode*> run;
    const auto flush = [&] {
      if (!run.empty()) ok(ep_api->EpGraphSupportInfo_AddNodesToFuse(claims, run.data(), run.size(), &options));
      run.clear();
    };
    const auto continues = [&](const OrtValueInfo* value) {
      return name_of(value) == std::string(name_of(outputs_of(run.back())[0]));
    };
    for (const OrtNode* node : nodes_of(graph)) {
      const bool is_context = type_of(node) == "EPContext" && text_attribute(node, "source") == kName;
      const char* owner = get<const char*>(ort->Node_GetEpName, node);
      const bool fits = (owner == nullptr || *owner == '\0') && can_fuse(node, described(outputs_of(node)[0]));
      if (fault != "cycle" && (!fits || (!run.empty() && std::ranges::none_of(inputs_of(node), continues)))) flush();
      if (fits || is_context) run.push_back(node);
      if (is_context) flush();
    }
    flush();
  }

  Program* compile(const OrtGraph* graph, const OrtNode* fused, OrtNode** context) const {
    expect(fault != "compile", "it was told not to compile");
    const OrtNode* first = nodes_of(graph)[0];
    const bool is_context = type_of(first) == "EPContext";
    const std::string program = is_context ? text_attribute(first, "ep_cache_context") : write_program(graph, fused);
    if (writes_context) *context = context_node(fused, program, kName);
    auto made = std::make_unique<Program>(program, fault);
    made->inputs = places(inputs_of(is_context ? first : fused), inputs_of(fused));
    made->outputs = places(outputs_of(is_context ? first : fused), outputs_of(fused));
    return made.release();
  }

  std::string fault;
  bool writes_context;
};

struct CompilerFactory : Factory<Compiler> {
  CompilerFactory() {
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                             OrtEpDevice** devices, size_t, size_t* count) {
      *count = 1;
      return ep_api->CreateEpDevice(self, processor_among({hardware, hardware_count}), nullptr, nullptr, devices);
    };
    ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory*, const OrtHardwareDevice* const*, size_t,
                                                const char* info, OrtCompiledModelCompatibility* verdict) {
      *verdict = std::strcmp(info, kFormat) == 0 ? OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL
                                                 : OrtCompiledModelCompatibility_EP_UNSUPPORTED;
      return OrtStatusPtr();
    };
    GetHardwareDeviceIncompatibilityDetails = [](OrtEpFactory*, const OrtHardwareDevice* hardware,
                                                 OrtDeviceEpIncompatibilityDetails* details) {
      const bool fits = ort->HardwareDevice_Type(hardware) == OrtHardwareDeviceType_CPU;
      return fits ? nullptr
                  : ep_api->DeviceEpIncompatibilityDetails_SetDetails(
                        details, OrtDeviceEpIncompatibility_DEVICE_INCOMPATIBLE, 7, "it needs a processor");
    };
  }
};

}  // namespace
}  // namespace example

EXAMPLE_EXPORT_FACTORY(example::CompilerFactory)
