#include "providers/custom_operator.h"

#include "handles/status.h"
#include "ops/control/opaque.h"

namespace ortolan::engine {
namespace {

// The inputs or the outputs that an operator declares.
struct Parameters {
  struct One {
    ElementType type;  // undefined for any
    OrtCustomOpInputOutputCharacteristic presence;
  };

  std::vector<One> list;
  size_t least_variadic = 1;
  bool is_homogeneous = true;

  bool is_variadic() const { return !list.empty() && list.back().presence == INPUT_OUTPUT_VARIADIC; }
  const One& at(size_t index) const { return list[std::min(index, list.size() - 1)]; }

  // What is wrong with a node's names for them, if anything.
  std::string objection(const std::vector<std::string>& names, std::string_view side) const {
    if (names.size() > list.size() && !is_variadic())
      return format("it has {} {}s, but takes at most {}", names.size(), side, list.size());
    for (size_t i = 0; i < list.size(); ++i) {
      if (list[i].presence == INPUT_OUTPUT_REQUIRED && (i >= names.size() || names[i].empty()))
        return format("{} {} is missing", side, i);
    }
    const size_t least = is_variadic() && least_variadic > 0 ? list.size() - 1 + least_variadic : 0;
    return names.size() < least ? format("it has {} {}s, but needs at least {}", names.size(), side, least) : "";
  }
};

// An OrtCustomOp, with defaults for the members that its version lacks.
struct Definition {
  explicit Definition(const OrtCustomOp& op) : op(&op) {
    inputs = read(op.GetInputTypeCount, op.GetInputType, op.version >= 8 ? op.GetInputCharacteristic : nullptr);
    outputs = read(op.GetOutputTypeCount, op.GetOutputType, op.version >= 8 ? op.GetOutputCharacteristic : nullptr);
    if (op.version >= 14) {
      read_variadic(inputs, op.GetVariadicInputMinArity, op.GetVariadicInputHomogeneity);
      read_variadic(outputs, op.GetVariadicOutputMinArity, op.GetVariadicOutputHomogeneity);
    }
    if (op.version >= 17 && op.GetStartVersion) first_opset = op.GetStartVersion(&op);
  }

  std::string objection(const Lowering& node) const {
    if (node.opset() < first_opset)
      return format("it is of opset {}, but exists from {} on", node.opset(), first_opset);
    for (const std::string& found :
         {inputs.objection(node.source().inputs, "input"), outputs.objection(node.source().outputs, "output")}) {
      if (!found.empty()) return found;
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) == nullptr) continue;
      const Fact& given = node.input(i)->fact;
      ElementType wanted = inputs.at(i).type;
      if (inputs.at(i).presence == INPUT_OUTPUT_VARIADIC && inputs.is_homogeneous && wanted == ElementType::Undefined)
        wanted = node.stated_type(inputs.list.size() - 1);
      if (given.type == ElementType::Container || (wanted != ElementType::Undefined && wanted != given.type)) {
        return format("input {} is {}, but must be {}", i, describe_type(given),
                      given.type == ElementType::Container ? "a tensor" : to_text(wanted));
      }
    }
    return {};
  }

  const OrtCustomOp* op;
  Parameters inputs;
  Parameters outputs;
  int first_opset = 1;

 private:
  Parameters read(auto count, auto type_at, auto presence_at) const {
    Parameters parameters;
    for (size_t i = 0, size = count(op); i < size; ++i) {
      check(!parameters.is_variadic(), ErrorCode::Failed, "only its last input and output can be variadic");
      const ONNXTensorElementDataType type = type_at(op, i);
      parameters.list.push_back(
          {type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED ? ElementType::Undefined : from_api(type),
           presence_at ? presence_at(op, i) : INPUT_OUTPUT_REQUIRED});
    }
    return parameters;
  }

  void read_variadic(Parameters& parameters, auto least, auto is_homogeneous) const {
    if (!parameters.is_variadic()) return;
    parameters.least_variadic = std::max(least(op), 0);
    parameters.is_homogeneous = is_homogeneous(op) != 0;
  }
};

// Kernels that are written in C++ report errors by throwing through the C interface.
void call_out(FunctionRef<OrtStatus*()> call) {
  OrtStatus* status = nullptr;
  try {
    status = call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(ErrorCode::RuntimeException, error.what());
  }
  check_status(status);
}

class CustomKernel final : public Opaque {
 public:
  CustomKernel(const Definition& definition, OrtKernelInfo info, const std::vector<Fact>& results)
      : Opaque("Custom", results), info_(std::move(info)), outputs_(definition.outputs) {
    const OrtCustomOp& op = *definition.op;
    const OrtApi* api = info_.host->api_of_version(op.version);
    const bool returns_status = op.version >= 16 && op.KernelCompute == nullptr;
    compute_ = op.KernelCompute;
    compute_with_status_ = returns_status ? op.KernelComputeV2 : nullptr;
    destroy_ = op.KernelDestroy;
    call_out([&] {
      if (returns_status) return op.CreateKernelV2(&op, api, &info_, &kernel_);
      kernel_ = op.CreateKernel(&op, api, &info_);
      return OrtStatusPtr();
    });
  }
  ~CustomKernel() override { destroy_(kernel_); }
  CustomKernel(const CustomKernel&) = delete;
  CustomKernel& operator=(const CustomKernel&) = delete;

  bool is_repeatable() const override { return false; }

  void run(Execution& node) const override {
    OrtKernelContext context(info_, node);
    call_out([&] {
      return compute_with_status_ ? compute_with_status_(kernel_, &context) : (compute_(kernel_, &context), nullptr);
    });
    context.finish([&](size_t output) { return outputs_.at(output).presence != INPUT_OUTPUT_REQUIRED; });
    for (size_t i = 0; i < results().size(); ++i) {
      const std::optional<Dims>& promised = results()[i].shape;
      const auto fits = [](const Dim& dim, int64_t size) { return !dim.is_constant() || dim.value() == size; };
      if (promised && !std::ranges::equal(*promised, node.out(i).shape, fits)) {
        fail(ErrorCode::Failed, "output {} has the shape {}, but the operator's own inference gave {}", i,
             node.out(i).shape, *promised);
      }
    }
  }

 private:
  const OrtKernelInfo info_;
  const Parameters outputs_;
  decltype(OrtCustomOp::KernelCompute) compute_;
  decltype(OrtCustomOp::KernelComputeV2) compute_with_status_;
  decltype(OrtCustomOp::KernelDestroy) destroy_;
  void* kernel_ = nullptr;
};

// An open type is the one that the file declares, or else that of the first input with an open type.
ElementType output_type(const Definition& definition, Lowering& node, size_t output) {
  if (const ElementType type = definition.outputs.at(output).type; type != ElementType::Undefined) return type;
  const ValueInfo* declared = node.scope.declaration(node.source().outputs[output]);
  if (declared && declared->kind == ValueInfo::kTensor && declared->type != ElementType::Undefined)
    return declared->type;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) && definition.inputs.at(i).type == ElementType::Undefined) return node.stated_type(i);
  }
  return ElementType::Undefined;
}

std::vector<Fact> infer_results(const Definition& definition, Lowering& node, OrtKernelInfo& info) {
  for (size_t i = 0; i < info.outputs.size(); ++i)
    info.outputs[i].type = {ONNX_TYPE_TENSOR, {to_api(output_type(definition, node, i)), false, {}}};
  const auto all_inputs = [&](auto holds) {
    return std::ranges::all_of(node.inputs(),
                               [&](const Value* input) { return input == nullptr || holds(input->fact); });
  };
  const OrtCustomOp& op = *definition.op;
  if (op.version >= 17 && op.InferOutputShapeFn &&
      all_inputs([](const Fact& fact) { return fact.shape.has_value(); })) {
    OrtShapeInferContext context{info};
    call_out([&] { return op.InferOutputShapeFn(&op, &context); });
  }
  // A function that computes with the -1 of an open dimension gives sizes that mean nothing.
  const bool are_sizes_sound = all_inputs([](const Fact& fact) { return fact.shape && to_constants(*fact.shape); });
  std::vector<Fact> results;
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const OrtTensorTypeAndShapeInfo& inferred = info.outputs[i].type.tensor;
    check(inferred.type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED || !node.wants(i), ErrorCode::InvalidGraph,
          "the type of output {} is open, so the model must declare it", i);
    Fact& result = results.emplace_back(Fact{node.wants(i) ? from_api(inferred.type) : ElementType::Float});
    if (!inferred.has_shape) {
      // The kernel may read the file's word, but nothing relies on it.
      const ValueInfo* declared = node.scope.declaration(info.outputs[i].name);
      if (declared && declared->shape) info.outputs[i].type.tensor = {inferred.type, true, *declared->shape};
      continue;
    }
    result.shape.emplace();
    const bool may_stay_empty = !node.wants(i) || definition.outputs.at(i).presence == INPUT_OUTPUT_OPTIONAL;
    for (const DeclaredDim& dim : inferred.dims)
      result.shape->push_back(are_sizes_sound && !may_stay_empty && dim.size >= 0 ? dim.size : Dim::unknown());
  }
  return results;
}

// Of the definitions that fit, the one with the latest opset wins.
void lower(const std::vector<Definition>& definitions, const std::shared_ptr<const KernelHost>& host, Lowering& node) {
  const Definition* chosen = nullptr;
  for (const Definition& definition : definitions) {
    if (definition.objection(node).empty() && (!chosen || definition.first_opset > chosen->first_opset))
      chosen = &definition;
  }
  if (chosen == nullptr) throw Error(ErrorCode::InvalidGraph, definitions[0].objection(node));
  if (node.output_count() == 0) return;
  OrtKernelInfo info(host, node);
  info.since_version = chosen->first_opset;
  const std::vector<Fact> results = infer_results(*chosen, node, info);
  node.finish(std::make_shared<CustomKernel>(*chosen, std::move(info), results));
}

}  // namespace

CustomOperators custom_operators(std::span<const OrtCustomOpDomain* const> domains,
                                 const std::shared_ptr<const KernelHost>& host) {
  std::map<CustomOperators::key_type, std::vector<Definition>> overloads;
  for (const OrtCustomOpDomain* domain : domains) {
    for (const OrtCustomOp* op : domain->operators) {
      const char* provider = op->GetExecutionProviderType(op);
      if (provider != nullptr && std::string_view(provider) != "CPUExecutionProvider") continue;
      const std::string name = op->GetName(op);
      try {
        check(host->api_of_version(op->version) != nullptr, ErrorCode::Failed,
              "it was built for version {} of the API, which this library does not have", op->version);
        overloads[{canonical_domain(domain->name), name}].emplace_back(*op);
      } catch (const Error& error) {
        throw error.within(format("the custom operator {}", quote(name)));
      }
    }
  }
  CustomOperators lowerings;
  for (auto& [key, definitions] : overloads)
    lowerings[key] = [definitions = std::move(definitions), host](Lowering& node) { lower(definitions, host, node); };
  return lowerings;
}

}  // namespace ortolan::engine
