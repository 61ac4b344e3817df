#include <dlfcn.h>

#include "capi/handles.h"
#include "providers/invoked_operator.h"

namespace ortolan::engine {
namespace {

using Library = std::unique_ptr<void, int (*)(void*)>;

void register_with(OrtSessionOptions& options, void* library, const char* name) {
  const auto function = reinterpret_cast<RegisterCustomOpsFn>(dlsym(library, name));
  if (function == nullptr) fail(ErrorCode::Failed, "cannot register custom operators: {}", dlerror());
  check_status(function(&options, &api_base()));
}

// A library that fails to register is unloaded again, so its domains must not stay in the options.
Library register_library(OrtSessionOptions& options, Text path) {
  Library library(dlopen(path.text, RTLD_NOW | RTLD_LOCAL), dlclose);
  if (library == nullptr) fail(ErrorCode::Failed, "cannot load the library {}: {}", quote(path.text), dlerror());
  const size_t earlier = options.domains.size();
  try {
    register_with(options, library.get(), "RegisterCustomOps");
  } catch (...) {
    options.domains.resize(earlier);
    throw;
  }
  return library;
}

void register_owned_library(OrtSessionOptions& options, Text path) {
  const auto owner = std::make_shared<Library>(nullptr, dlclose);
  options.libraries.push_back(owner);
  *owner = register_library(options, path);
}

// The types come from the inputs of each call.
void create_operator(const OrtKernelInfo& info, Text op_type, Text domain, int opset, const char** /*type_names*/,
                     const ONNXTensorElementDataType* /*types*/, int /*type_count*/, const OrtOpAttr* const* attributes,
                     int attribute_count, int input_count, int output_count, OrtOp*& out) {
  check(attribute_count >= 0 && input_count >= 0 && output_count > 0,
        "an operator cannot have {} attributes, {} inputs and {} outputs", attribute_count, input_count, output_count);
  ModelNode node = {{}, canonical_domain(domain), op_type, {}, {}, attributes_from(attributes, attribute_count)};
  for (int i = 0; i < input_count; ++i) node.inputs.push_back(format("x{}", i));
  for (int i = 0; i < output_count; ++i) node.outputs.push_back(format("y{}", i));
  out = new OrtOp(info.host, std::move(node), opset);
}

void invoke_operator(const OrtKernelContext& context, const OrtOp& op, const OrtValue* const* inputs, int input_count,
                     OrtValue* const* outputs, int output_count) {
  op.invoke(context, array_argument(inputs, input_count, "the list of inputs"),
            array_argument(outputs, output_count, "the list of outputs"));
}

}  // namespace

void bind_custom_operators(OrtApi& api) {
  ORTOLAN_BIND(CreateCustomOpDomain, [](Text name, OrtCustomOpDomain*& out) { out = new OrtCustomOpDomain{name, {}}; });
  api.ReleaseCustomOpDomain = release;
  ORTOLAN_BIND(CustomOpDomain_Add,
               [](OrtCustomOpDomain& domain, const OrtCustomOp& op) { domain.operators.push_back(&op); });
  ORTOLAN_BIND(AddCustomOpDomain,
               [](OrtSessionOptions& options, OrtCustomOpDomain& domain) { options.domains.push_back(&domain); });
  ORTOLAN_BIND(RegisterCustomOpsLibrary, [](OrtSessionOptions& options, Text path, void*& out) {
    out = register_library(options, path).release();
  });
  ORTOLAN_BIND(RegisterCustomOpsLibrary_V2, register_owned_library);
  ORTOLAN_BIND(RegisterCustomOpsUsingFunction,
               [](OrtSessionOptions& options, Text name) { register_with(options, RTLD_DEFAULT, name.text); });
  ORTOLAN_BIND(EnableOrtCustomOps, [](OrtSessionOptions& /*options*/) {
    fail(ErrorCode::Failed,
         "onnxruntime-extensions is not built in; register its library with RegisterCustomOpsLibrary_V2");
  });

  ORTOLAN_BIND(CreateOp, create_operator);
  ORTOLAN_BIND(InvokeOp, invoke_operator);
  api.ReleaseOp = release;
}

}  // namespace ortolan::engine
