#include "capi/boundary.h"

// The providers that some builds of ONNX Runtime have inside. Programs try them in turn and go on after a failure, so
// these fail with the codes of its build for the CPU.
namespace ortolan::engine {
namespace {

template <SlotName kProvider, class... Arguments>
OrtStatus* refuse(Arguments... /*arguments*/) noexcept try {
  fail(ErrorCode::Failed, "the {} execution provider is not enabled in this build of Ortolan", kProvider.text);
} catch (...) {
  return status_of_current_exception();
}

void append_by_name(OrtSessionOptions* /*options*/, Text name, const char* const* /*keys*/,
                    const char* const* /*values*/, size_t /*count*/) {
  const std::string_view provider = name.text;
  check(provider == "CPU" || provider == "CPUExecutionProvider",
        "the execution provider {} is not supported in this build of Ortolan", quote(provider));
}

}  // namespace

#define ORTOLAN_REFUSE(name, provider) api.name = refuse<provider>

// The slots that release their options do nothing, as none can be created.
void bind_vendors(OrtApi& api) {
  ORTOLAN_BIND(SessionOptionsAppendExecutionProvider, append_by_name);
  ORTOLAN_BIND(GetExecutionProviderApi, [](Text name, uint32_t /*version*/, const void*& out) {
    out = nullptr;
    fail(ErrorCode::InvalidArgument, "the execution provider {} is not supported in this build of Ortolan",
         quote(name.text));
  });
  ORTOLAN_REFUSE(SetCurrentGpuDeviceId, "CUDA");
  ORTOLAN_REFUSE(GetCurrentGpuDeviceId, "CUDA");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_CANN, "CANN");
  ORTOLAN_REFUSE(CreateCANNProviderOptions, "CANN");
  ORTOLAN_REFUSE(UpdateCANNProviderOptions, "CANN");
  ORTOLAN_REFUSE(GetCANNProviderOptionsAsString, "CANN");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_CUDA, "CUDA");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_CUDA_V2, "CUDA");
  ORTOLAN_REFUSE(CreateCUDAProviderOptions, "CUDA");
  ORTOLAN_REFUSE(UpdateCUDAProviderOptions, "CUDA");
  ORTOLAN_REFUSE(GetCUDAProviderOptionsAsString, "CUDA");
  ORTOLAN_REFUSE(UpdateCUDAProviderOptionsWithValue, "CUDA");
  ORTOLAN_REFUSE(GetCUDAProviderOptionsByName, "CUDA");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_Dnnl, "Dnnl");
  ORTOLAN_REFUSE(CreateDnnlProviderOptions, "Dnnl");
  ORTOLAN_REFUSE(UpdateDnnlProviderOptions, "Dnnl");
  ORTOLAN_REFUSE(GetDnnlProviderOptionsAsString, "Dnnl");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_MIGraphX, "MIGraphX");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_OpenVINO, "OpenVINO");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_OpenVINO_V2, "OpenVINO");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_ROCM, "ROCM");
  ORTOLAN_REFUSE(CreateROCMProviderOptions, "ROCM");
  ORTOLAN_REFUSE(UpdateROCMProviderOptions, "ROCM");
  ORTOLAN_REFUSE(GetROCMProviderOptionsAsString, "ROCM");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_TensorRT, "TensorRT");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_TensorRT_V2, "TensorRT");
  ORTOLAN_REFUSE(CreateTensorRTProviderOptions, "TensorRT");
  ORTOLAN_REFUSE(UpdateTensorRTProviderOptions, "TensorRT");
  ORTOLAN_REFUSE(GetTensorRTProviderOptionsAsString, "TensorRT");
  ORTOLAN_REFUSE(UpdateTensorRTProviderOptionsWithValue, "TensorRT");
  ORTOLAN_REFUSE(GetTensorRTProviderOptionsByName, "TensorRT");
  ORTOLAN_REFUSE(SessionOptionsAppendExecutionProvider_VitisAI, "VitisAI");
}

}  // namespace ortolan::engine
