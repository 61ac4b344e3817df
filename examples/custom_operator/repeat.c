/* A library with one custom operator, for Ortolan and ONNX Runtime alike: example.Repeat writes each element of a tensor
 * `times` times into a list. */
#include <ortolan/abi.h>
#include <stdlib.h>

typedef struct {
  const OrtApi* api;
  int64_t times;
} Kernel;

#define TRY(call)                \
  do {                           \
    OrtStatus* failure = (call); \
    if (failure) return failure; \
  } while (0)

static OrtStatus* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info, void** out) {
  (void)op;
  int64_t times = 0;
  TRY(api->KernelInfoGetAttribute_int64(info, "times", &times));
  if (times < 0 || times > 1024) return api->CreateStatus(ORT_INVALID_ARGUMENT, "times must be from 0 to 1024");
  Kernel* kernel = malloc(sizeof *kernel);
  if (!kernel) return api->CreateStatus(ORT_FAIL, "out of memory");
  *kernel = (Kernel){api, times};
  *out = kernel;
  return NULL;
}

static OrtStatus* compute(void* state, OrtKernelContext* context) {
  const Kernel* kernel = state;
  const OrtApi* api = kernel->api;
  const OrtValue* input = NULL;
  const void* from = NULL;
  size_t bytes = 0;
  TRY(api->KernelContext_GetInput(context, 0, &input));
  TRY(api->GetTensorData(input, &from));
  TRY(api->GetTensorSizeInBytes(input, &bytes));

  const int64_t count = (int64_t)(bytes / sizeof(float)) * kernel->times;
  OrtValue* output = NULL;
  void* to = NULL;
  TRY(api->KernelContext_GetOutput(context, 0, &count, 1, &output));
  TRY(api->GetTensorMutableData(output, &to));
  for (int64_t i = 0; i < count; ++i) ((float*)to)[i] = ((const float*)from)[i / kernel->times];
  return NULL;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
static const char* name(const OrtCustomOp* op) { return "Repeat"; }
static const char* provider(const OrtCustomOp* op) { return "CPUExecutionProvider"; }
static size_t one(const OrtCustomOp* op) { return 1; }
static ONNXTensorElementDataType floats(const OrtCustomOp* op, size_t i) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
static OrtCustomOpInputOutputCharacteristic required(const OrtCustomOp* op, size_t i) { return INPUT_OUTPUT_REQUIRED; }
static OrtMemType ordinary(const OrtCustomOp* op, size_t i) { return OrtMemTypeDefault; }

static const OrtCustomOp kRepeat = {
    .version = 23,
    .GetName = name,
    .GetExecutionProviderType = provider,
    .GetInputTypeCount = one,
    .GetOutputTypeCount = one,
    .GetInputType = floats,
    .GetOutputType = floats,
    .GetInputCharacteristic = required,
    .GetOutputCharacteristic = required,
    .GetInputMemoryType = ordinary,
    .CreateKernelV2 = create,
    .KernelComputeV2 = compute,
    .KernelDestroy = free,
};

/* A domain must outlive the options that it is added to, so these stay until the process ends. */
OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(kRepeat.version);
  OrtCustomOpDomain* domain = NULL;
  TRY(api->CreateCustomOpDomain("example", &domain));
  TRY(api->CustomOpDomain_Add(domain, &kRepeat));
  return api->AddCustomOpDomain(options, domain);
}
