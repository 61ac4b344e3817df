#include "capi/handles.h"
#include "plugins/partition.h"

// The part of OrtEpApi for claiming nodes, for kernels and for schemas.
namespace ortolan::engine {
namespace {

using Builder = OrtKernelDefBuilder;
using Constraint = OrtOpSchemaTypeConstraint;

void data_type(ONNXTensorElementDataType element, const OrtDataType*& out) {
  static const auto all = [] {
    std::array<OrtDataType, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0 + 1> types = {};
    for (size_t i = 0; i < types.size(); ++i) types[i].element = static_cast<ONNXTensorElementDataType>(i);
    return types;
  }();
  from_api(element);
  out = &all.at(element);
}

void add_constraint(Builder& builder, Text name, const OrtDataType* const* types, size_t count) {
  check(count > 0, "the constraint {} must allow a type", quote(name.text));
  for (const OrtDataType* type : array_argument(types, count, "the list of types"))
    builder.types[name].insert(type->element);
}

template <std::map<size_t, size_t> OrtKernelDef::* kPairs>
void add_pairs(Builder& builder, const int* inputs, const int* outputs, size_t count) {
  for (size_t i = 0; i < count; ++i)
    (builder.*kPairs)[array_argument(outputs, count, "the outputs")[i]] =
        array_argument(inputs, count, "the inputs")[i];
}

void add_kernel(OrtKernelRegistry& registry, const OrtKernelDef& definition, OrtKernelCreateFunc create, void* state) {
  check(create != nullptr && !definition.op_type.empty(), "a kernel needs an operator, and a function that creates it");
  registry.entries.emplace(definition.op_type, OrtKernelRegistry::Entry{definition, create, state});
}

// The buffers come from the allocator that the kernel was given.
void store_weight(OrtSharedPrePackedWeightCache& cache, void** buffers, size_t* sizes, size_t count) {
  check(count > 0 && buffers && sizes, "there must be a buffer to store");
  cache.sizes.assign(sizes, sizes + count);
  cache.buffers.clear();
  for (void* buffer : std::span(buffers, count))
    cache.buffers.emplace_back(static_cast<std::byte*>(buffer),
                               [](std::byte* own) { default_allocator().Free(&default_allocator(), own); });
}

OrtKernelImpl* control_flow(const OrtKernelInfo& info, std::string_view op_type, std::function<void()> release_helper) {
  check(info.op_type == op_type && info.domain.empty(), "the node is a {}, not a {}", info.op_type, op_type);
  return control_flow_kernel(std::move(release_helper));
}

template <class T>
const T& item_at(const std::vector<T>& items, size_t index) {
  check(index < items.size(), "the index {} is out of range for {} items", index, items.size());
  return items[index];
}

template <class T>
void give_list(const std::vector<T>& items, const T*& list, size_t& count) {
  list = items.data();
  count = items.size();
}

void bind_schemas(OrtEpApi& api) {
  using Schema = const OrtOpSchema&;
  // Schemas last, so there is nothing to release.
  ORTOLAN_BIND(GetOpSchema, [](Text name, int opset, Text domain, OrtOpSchema*& out) {
    out = const_cast<OrtOpSchema*>(find_schema(canonical_domain(domain), name.text, opset));
  });
  api.ReleaseOpSchema = [](OrtOpSchema* /*schema*/) {};
  ORTOLAN_BIND(OpSchema_GetSinceVersion, [](Schema schema, int& out) { out = schema.since_version; });
  ORTOLAN_BIND(OpSchema_GetNumInputs, [](Schema schema, size_t& out) { out = schema.inputs.size(); });
  ORTOLAN_BIND(OpSchema_GetNumOutputs, [](Schema schema, size_t& out) { out = schema.outputs.size(); });
  ORTOLAN_BIND(OpSchema_GetInputName,
               [](Schema schema, size_t i, const char*& out) { out = item_at(schema.inputs, i).name.c_str(); });
  ORTOLAN_BIND(OpSchema_GetOutputName,
               [](Schema schema, size_t i, const char*& out) { out = item_at(schema.outputs, i).name.c_str(); });
  ORTOLAN_BIND(OpSchema_GetInputTypeConstraint, [](Schema schema, size_t i, const Constraint*& out) {
    out = schema.constraint(item_at(schema.inputs, i).type);
  });
  ORTOLAN_BIND(OpSchema_GetOutputTypeConstraint, [](Schema schema, size_t i, const Constraint*& out) {
    out = schema.constraint(item_at(schema.outputs, i).type);
  });
  ORTOLAN_BIND(OpSchema_GetTypeConstraintCount, [](Schema schema, size_t& out) { out = schema.constraints.size(); });
  ORTOLAN_BIND(OpSchema_GetTypeConstraint,
               [](Schema schema, size_t i, const Constraint*& out) { out = &item_at(schema.constraints, i); });
  ORTOLAN_BIND(OpSchemaTypeConstraint_GetTypeParamName,
               [](const Constraint& own, const char*& out) { out = own.name.c_str(); });
  ORTOLAN_BIND(OpSchemaTypeConstraint_GetAllowedTypes,
               [](const Constraint& own, const char* const*& list, size_t& count) {
                 give_list(own.type_pointers, list, count);
               });
  ORTOLAN_BIND(OpSchemaTypeConstraint_GetInputIndices,
               [](const Constraint& own, const size_t*& list, size_t& count) { give_list(own.inputs, list, count); });
  ORTOLAN_BIND(OpSchemaTypeConstraint_GetOutputIndices,
               [](const Constraint& own, const size_t*& list, size_t& count) { give_list(own.outputs, list, count); });
}

void bind_definitions(OrtEpApi& api) {
  using Def = OrtKernelDef;
  ORTOLAN_BIND(GetTensorDataType, data_type);
  ORTOLAN_BIND(CreateKernelDefBuilder, [](Builder*& out) { out = new Builder(); });
  api.ReleaseKernelDefBuilder = release;
  ORTOLAN_BIND(KernelDefBuilder_SetOperatorType, [](Builder& builder, Text type) { builder.op_type = type; });
  ORTOLAN_BIND(KernelDefBuilder_SetDomain,
               [](Builder& builder, Text domain) { builder.domain = canonical_domain(domain); });
  ORTOLAN_BIND(KernelDefBuilder_SetExecutionProvider, [](Builder& builder, Text name) { builder.provider = name; });
  ORTOLAN_BIND(KernelDefBuilder_SetSinceVersion, [](Builder& builder, int first, int last) {
    check(first >= 0 && last >= first, "the versions from {} to {} are no range", first, last);
    std::tie(builder.first_version, builder.last_version) = std::pair(first, last);
  });
  ORTOLAN_BIND(KernelDefBuilder_SetInputMemType,
               [](Builder& builder, size_t i, OrtMemType type) { builder.input_memory[i] = type; });
  ORTOLAN_BIND(KernelDefBuilder_SetOutputMemType,
               [](Builder& builder, size_t i, OrtMemType type) { builder.output_memory[i] = type; });
  ORTOLAN_BIND(KernelDefBuilder_AddTypeConstraint, add_constraint);
  ORTOLAN_BIND(KernelDefBuilder_AddInputOutputAliases, add_pairs<&Def::aliases>);
  ORTOLAN_BIND(KernelDefBuilder_AddInputOutputMutableAliases, add_pairs<&Def::overwrites>);
  ORTOLAN_BIND(KernelDefBuilder_Build, [](Builder& builder, Def*& out) { out = new Def(builder); });
  api.ReleaseKernelDef = release;
  api.KernelDef_GetOperatorType = [](const Def* kernel) { return kernel->op_type.c_str(); };
  api.KernelDef_GetDomain = [](const Def* kernel) { return kernel->domain.c_str(); };
  api.KernelDef_GetExecutionProvider = [](const Def* kernel) { return kernel->provider.c_str(); };
  ORTOLAN_BIND(KernelDef_GetSinceVersion, [](const Def& kernel, int& first, int& last) {
    std::tie(first, last) = std::pair(kernel.first_version, kernel.last_version);
  });
  ORTOLAN_BIND(KernelDef_GetInputMemType,
               [](const Def& kernel, size_t i, OrtMemType& out) { out = kernel.memory_of(kernel.input_memory, i); });
  ORTOLAN_BIND(KernelDef_GetOutputMemType,
               [](const Def& kernel, size_t i, OrtMemType& out) { out = kernel.memory_of(kernel.output_memory, i); });
}

}  // namespace

void bind_plugin_kernels(OrtEpApi& api) {
  using Support = OrtEpGraphSupportInfo;
  using Info = const OrtKernelInfo&;
  bind_schemas(api);
  bind_definitions(api);
  ORTOLAN_BIND(EpGraphSupportInfo_AddNodesToFuse,
               [](Support& support, const OrtNode* const* nodes, size_t count, const OrtNodeFusionOptions* options) {
                 support.add(array_argument(nodes, count, "the list of nodes"), true,
                             options && options->drop_constant_initializers);
               });
  ORTOLAN_BIND(EpGraphSupportInfo_AddSingleNode,
               [](Support& support, const OrtNode* node) { support.add({&node, 1}, false, false); });
  ORTOLAN_BIND(EpGraphSupportInfo_LookUpKernel, [](Support& support, const OrtNode& node, const OrtKernelDef*& out) {
    const OrtKernelRegistry::Entry* kernel = support.kernel_for(node);
    out = kernel ? &kernel->definition : nullptr;
  });
  api.NodeComputeContext_NodeName = [](const OrtNodeComputeContext* context) { return context->name.c_str(); };

  ORTOLAN_BIND(CreateKernelRegistry, [](OrtKernelRegistry*& out) { out = new OrtKernelRegistry(); });
  api.ReleaseKernelRegistry = release;
  ORTOLAN_BIND(KernelRegistry_AddKernel, add_kernel);
  ORTOLAN_BIND(SharedPrePackedWeightCache_StoreWeightData, store_weight);
  ORTOLAN_BIND(KernelInfo_GetEp, [](Info info, const OrtEp*& out) {
    check(info.host->ep != nullptr, ErrorCode::Failed, "the kernel is not one of a plugin");
    out = info.host->ep;
  });
  ORTOLAN_BIND(CreateIfKernel, [](Info info, OrtKernelImpl*& out) { out = control_flow(info, "If", [] {}); });
  ORTOLAN_BIND(CreateLoopKernel, [](Info info, OrtLoopKernelHelper& helper, OrtKernelImpl*& out) {
    out = control_flow(info, "Loop", [&helper] { helper.Release(&helper); });
  });
  ORTOLAN_BIND(CreateScanKernel, [](Info info, OrtScanKernelHelper& helper, OrtKernelImpl*& out) {
    out = control_flow(info, "Scan", [&helper] { helper.Release(&helper); });
  });
  api.ReleaseKernelImpl = [](OrtKernelImpl* kernel) { kernel ? kernel->Release(kernel) : void(); };
}

}  // namespace ortolan::engine
