/* The C ABI of ONNX Runtime, as Ortolan exports it. Programs may use ONNX Runtime's own headers in place of this one,
 * but not both in one source file. */
#ifndef ORTOLAN_ABI_H
#define ORTOLAN_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ORT_API_VERSION 30

/* Callers may pass any number, which in C++ only an enumeration with a fixed type can hold. */
#ifdef __cplusplus
#define ORTOLAN_ANY_INT : int
extern "C" {
#else
#define ORTOLAN_ANY_INT
#endif

typedef enum OrtErrorCode ORTOLAN_ANY_INT {
  ORT_OK,
  ORT_FAIL,
  ORT_INVALID_ARGUMENT,
  ORT_NO_SUCHFILE,
  ORT_NO_MODEL,
  ORT_ENGINE_ERROR,
  ORT_RUNTIME_EXCEPTION,
  ORT_INVALID_PROTOBUF,
  ORT_MODEL_LOADED,
  ORT_NOT_IMPLEMENTED,
  ORT_INVALID_GRAPH,
  ORT_EP_FAIL,
  ORT_MODEL_LOAD_CANCELED,
  ORT_MODEL_REQUIRES_COMPILATION,
  ORT_NOT_FOUND,
} OrtErrorCode;

typedef enum ONNXTensorElementDataType ORTOLAN_ANY_INT {
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2,
  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0,
} ONNXTensorElementDataType;

typedef enum ONNXType ORTOLAN_ANY_INT {
  ONNX_TYPE_UNKNOWN,
  ONNX_TYPE_TENSOR,
  ONNX_TYPE_SEQUENCE,
  ONNX_TYPE_MAP,
  ONNX_TYPE_OPAQUE,
  ONNX_TYPE_SPARSETENSOR,
  ONNX_TYPE_OPTIONAL,
} ONNXType;

typedef enum OrtLoggingLevel ORTOLAN_ANY_INT {
  ORT_LOGGING_LEVEL_VERBOSE,
  ORT_LOGGING_LEVEL_INFO,
  ORT_LOGGING_LEVEL_WARNING,
  ORT_LOGGING_LEVEL_ERROR,
  ORT_LOGGING_LEVEL_FATAL,
} OrtLoggingLevel;

typedef enum GraphOptimizationLevel ORTOLAN_ANY_INT {
  ORT_DISABLE_ALL,
  ORT_ENABLE_BASIC,
  ORT_ENABLE_EXTENDED,
  ORT_ENABLE_LAYOUT,
  ORT_ENABLE_ALL = 99,
} GraphOptimizationLevel;

typedef enum ExecutionMode ORTOLAN_ANY_INT {
  ORT_SEQUENTIAL,
  ORT_PARALLEL,
} ExecutionMode;

typedef enum OrtAllocatorType ORTOLAN_ANY_INT {
  OrtInvalidAllocator = -1,
  OrtDeviceAllocator,
  OrtArenaAllocator,
  OrtReadOnlyAllocator,
} OrtAllocatorType;

typedef enum OrtMemType ORTOLAN_ANY_INT {
  OrtMemTypeCPUInput = -2,
  OrtMemTypeCPUOutput = -1,
  OrtMemTypeCPU = -1,
  OrtMemTypeDefault = 0,
} OrtMemType;

typedef enum OrtDeviceMemoryType ORTOLAN_ANY_INT {
  OrtDeviceMemoryType_DEFAULT,
  OrtDeviceMemoryType_HOST_ACCESSIBLE = 5,
} OrtDeviceMemoryType;

typedef enum OrtMemoryInfoDeviceType ORTOLAN_ANY_INT {
  OrtMemoryInfoDeviceType_CPU,
  OrtMemoryInfoDeviceType_GPU,
  OrtMemoryInfoDeviceType_FPGA,
  OrtMemoryInfoDeviceType_NPU,
} OrtMemoryInfoDeviceType;

typedef enum OrtLanguageProjection ORTOLAN_ANY_INT {
  ORT_PROJECTION_C,
  ORT_PROJECTION_CPLUSPLUS,
  ORT_PROJECTION_CSHARP,
  ORT_PROJECTION_PYTHON,
  ORT_PROJECTION_JAVA,
  ORT_PROJECTION_WINML,
  ORT_PROJECTION_NODEJS,
} OrtLanguageProjection;

typedef enum OrtOpAttrType ORTOLAN_ANY_INT {
  ORT_OP_ATTR_UNDEFINED,
  ORT_OP_ATTR_INT,
  ORT_OP_ATTR_INTS,
  ORT_OP_ATTR_FLOAT,
  ORT_OP_ATTR_FLOATS,
  ORT_OP_ATTR_STRING,
  ORT_OP_ATTR_STRINGS,
  ORT_OP_ATTR_GRAPH,
  ORT_OP_ATTR_TENSOR,
} OrtOpAttrType;

typedef enum OrtSparseFormat ORTOLAN_ANY_INT {
  ORT_SPARSE_UNDEFINED,
  ORT_SPARSE_COO,
  ORT_SPARSE_CSRC,
  ORT_SPARSE_BLOCK_SPARSE = 4,
} OrtSparseFormat;

typedef enum OrtSparseIndicesFormat ORTOLAN_ANY_INT {
  ORT_SPARSE_COO_INDICES,
  ORT_SPARSE_CSR_INNER_INDICES,
  ORT_SPARSE_CSR_OUTER_INDICES,
  ORT_SPARSE_BLOCK_SPARSE_INDICES,
} OrtSparseIndicesFormat;

typedef enum OrtCustomOpInputOutputCharacteristic ORTOLAN_ANY_INT {
  INPUT_OUTPUT_REQUIRED,
  INPUT_OUTPUT_OPTIONAL,
  INPUT_OUTPUT_VARIADIC,
} OrtCustomOpInputOutputCharacteristic;

typedef enum OrtHardwareDeviceType ORTOLAN_ANY_INT {
  OrtHardwareDeviceType_CPU,
  OrtHardwareDeviceType_GPU,
  OrtHardwareDeviceType_NPU,
} OrtHardwareDeviceType;

typedef enum OrtExecutionProviderDevicePolicy ORTOLAN_ANY_INT {
  OrtExecutionProviderDevicePolicy_DEFAULT,
  OrtExecutionProviderDevicePolicy_PREFER_CPU,
  OrtExecutionProviderDevicePolicy_PREFER_NPU,
  OrtExecutionProviderDevicePolicy_PREFER_GPU,
  OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE,
  OrtExecutionProviderDevicePolicy_MAX_EFFICIENCY,
  OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER,
} OrtExecutionProviderDevicePolicy;

typedef enum OrtCompiledModelCompatibility ORTOLAN_ANY_INT {
  OrtCompiledModelCompatibility_EP_NOT_APPLICABLE,
  OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL,
  OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION,
  OrtCompiledModelCompatibility_EP_UNSUPPORTED,
} OrtCompiledModelCompatibility;

typedef enum OrtCompileApiFlags ORTOLAN_ANY_INT {
  OrtCompileApiFlags_NONE,
  OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED,
  OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS,
} OrtCompileApiFlags;

typedef enum OrtDeviceEpIncompatibilityReason ORTOLAN_ANY_INT {
  OrtDeviceEpIncompatibility_NONE,
  OrtDeviceEpIncompatibility_DRIVER_INCOMPATIBLE,
  OrtDeviceEpIncompatibility_DEVICE_INCOMPATIBLE,
  OrtDeviceEpIncompatibility_MISSING_DEPENDENCY = 4,
  OrtDeviceEpIncompatibility_UNKNOWN = -2147483647 - 1,
} OrtDeviceEpIncompatibilityReason;

typedef enum OrtEpDataLayout ORTOLAN_ANY_INT {
  OrtEpDataLayout_NCHW,
  OrtEpDataLayout_NHWC,
} OrtEpDataLayout;

typedef enum OrtGraphCaptureNodeAssignmentPolicy ORTOLAN_ANY_INT {
  OrtGraphCaptureNodeAssignmentPolicy_ALL_NODES_ON_EP,
  OrtGraphCaptureNodeAssignmentPolicy_ALLOW_CPU_FOR_SHAPES,
} OrtGraphCaptureNodeAssignmentPolicy;

typedef enum OrtProfilingEventCategory ORTOLAN_ANY_INT {
  OrtProfilingEventCategory_SESSION,
  OrtProfilingEventCategory_NODE,
  OrtProfilingEventCategory_KERNEL,
  OrtProfilingEventCategory_API,
} OrtProfilingEventCategory;

typedef enum OrtExternalMemoryHandleType ORTOLAN_ANY_INT {
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE,
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP,
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_VK_MEMORY_WIN32,
  ORT_EXTERNAL_MEMORY_HANDLE_TYPE_VK_MEMORY_OPAQUE_FD,
} OrtExternalMemoryHandleType;

typedef enum OrtExternalSemaphoreType ORTOLAN_ANY_INT {
  ORT_EXTERNAL_SEMAPHORE_D3D12_FENCE,
  ORT_EXTERNAL_SEMAPHORE_VK_TIMELINE_SEMAPHORE_WIN32,
  ORT_EXTERNAL_SEMAPHORE_VK_TIMELINE_SEMAPHORE_OPAQUE_FD,
} OrtExternalSemaphoreType;

typedef enum OrtGraphicsApi ORTOLAN_ANY_INT {
  ORT_GRAPHICS_API_NONE,
  ORT_GRAPHICS_API_D3D12,
  ORT_GRAPHICS_API_VULKAN,
} OrtGraphicsApi;

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtApiBase OrtApiBase;
typedef struct OrtArenaCfg OrtArenaCfg;
typedef struct OrtCANNProviderOptions OrtCANNProviderOptions;
typedef struct OrtCUDAProviderOptions OrtCUDAProviderOptions;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtCompileApi OrtCompileApi;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtDataTransferImpl OrtDataTransferImpl;
typedef struct OrtDataType OrtDataType;
typedef struct OrtDeviceEpIncompatibilityDetails OrtDeviceEpIncompatibilityDetails;
typedef struct OrtDnnlProviderOptions OrtDnnlProviderOptions;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEnvCreationOptions OrtEnvCreationOptions;
typedef struct OrtEp OrtEp;
typedef struct OrtEpApi OrtEpApi;
typedef struct OrtEpAssignedNode OrtEpAssignedNode;
typedef struct OrtEpAssignedSubgraph OrtEpAssignedSubgraph;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtEpFactory OrtEpFactory;
typedef struct OrtEpGraphSupportInfo OrtEpGraphSupportInfo;
typedef struct OrtEpProfilerImpl OrtEpProfilerImpl;
typedef struct OrtExternalInitializerInfo OrtExternalInitializerInfo;
typedef struct OrtExternalMemoryDescriptor OrtExternalMemoryDescriptor;
typedef struct OrtExternalMemoryHandle OrtExternalMemoryHandle;
typedef struct OrtExternalResourceImporter OrtExternalResourceImporter;
typedef struct OrtExternalResourceImporterImpl OrtExternalResourceImporterImpl;
typedef struct OrtExternalSemaphoreDescriptor OrtExternalSemaphoreDescriptor;
typedef struct OrtExternalSemaphoreHandle OrtExternalSemaphoreHandle;
typedef struct OrtExternalTensorDescriptor OrtExternalTensorDescriptor;
typedef struct OrtGraph OrtGraph;
typedef struct OrtGraphicsInteropConfig OrtGraphicsInteropConfig;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtInteropApi OrtInteropApi;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelDef OrtKernelDef;
typedef struct OrtKernelDefBuilder OrtKernelDefBuilder;
typedef struct OrtKernelImpl OrtKernelImpl;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKernelRegistry OrtKernelRegistry;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtLoopKernelHelper OrtLoopKernelHelper;
typedef struct OrtLoraAdapter OrtLoraAdapter;
typedef struct OrtMIGraphXProviderOptions OrtMIGraphXProviderOptions;
typedef struct OrtMapTypeInfo OrtMapTypeInfo;
typedef struct OrtMemoryDevice OrtMemoryDevice;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtModel OrtModel;
typedef struct OrtModelCompilationOptions OrtModelCompilationOptions;
typedef struct OrtModelEditorApi OrtModelEditorApi;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtNode OrtNode;
typedef struct OrtNodeComputeContext OrtNodeComputeContext;
typedef struct OrtNodeComputeInfo OrtNodeComputeInfo;
typedef struct OrtNodeFusionOptions OrtNodeFusionOptions;
typedef struct OrtOp OrtOp;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtOpSchema OrtOpSchema;
typedef struct OrtOpSchemaTypeConstraint OrtOpSchemaTypeConstraint;
typedef struct OrtOpenVINOProviderOptions OrtOpenVINOProviderOptions;
typedef struct OrtOptionalTypeInfo OrtOptionalTypeInfo;
typedef struct OrtPrepackedWeightsContainer OrtPrepackedWeightsContainer;
typedef struct OrtProfilingEvent OrtProfilingEvent;
typedef struct OrtProfilingEventsContainer OrtProfilingEventsContainer;
typedef struct OrtROCMProviderOptions OrtROCMProviderOptions;
typedef struct OrtResourceCount OrtResourceCount;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtScanKernelHelper OrtScanKernelHelper;
typedef struct OrtSequenceTypeInfo OrtSequenceTypeInfo;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtShapeInferContext OrtShapeInferContext;
typedef struct OrtSharedPrePackedWeightCache OrtSharedPrePackedWeightCache;
typedef struct OrtStatus OrtStatus;
typedef struct OrtSyncNotificationImpl OrtSyncNotificationImpl;
typedef struct OrtSyncStream OrtSyncStream;
typedef struct OrtSyncStreamImpl OrtSyncStreamImpl;
typedef struct OrtTensorRTProviderOptions OrtTensorRTProviderOptions;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadPoolCallbacksConfig OrtThreadPoolCallbacksConfig;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtTrainingApi OrtTrainingApi;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;
typedef struct OrtValueInfo OrtValueInfo;
typedef OrtStatus* OrtStatusPtr;

typedef OrtStatus* (*OrtGetInitializerLocationFunc)(void* state, const char* name, const OrtValue* value,
                                                    const OrtExternalInitializerInfo* old_place,
                                                    OrtExternalInitializerInfo** new_place);
typedef OrtStatus* (*OrtKernelCreateFunc)(void* state, const OrtKernelInfo* info, OrtKernelImpl** kernel);
typedef OrtStatus* (*OrtWriteBufferFunc)(void* state, const void* bytes, size_t count);

typedef void (*OrtLoggingFunction)(void* state, OrtLoggingLevel severity, const char* category, const char* log_id,
                                   const char* location, const char* message);

/* The callback owns the status. After a failure there are no outputs. */
typedef void (*RunAsyncCallbackFn)(void* state, OrtValue** outputs, size_t count, OrtStatus* status);
typedef OrtStatus* (*RegisterCustomOpsFn)(OrtSessionOptions* options, const OrtApiBase* base);
typedef OrtStatus* (*EpSelectionDelegate)(const OrtEpDevice** devices, size_t count,
                                          const OrtKeyValuePairs* model_metadata,
                                          const OrtKeyValuePairs* runtime_metadata, const OrtEpDevice** selected,
                                          size_t room, size_t* selected_count, void* state);
typedef void (*OrtExperimentalFnPtr)(void);

typedef const struct OrtCustomHandleType* OrtCustomThreadHandle;
typedef void (*OrtThreadWorkerFn)(void* argument);
typedef OrtCustomThreadHandle (*OrtCustomCreateThreadFn)(void* state, OrtThreadWorkerFn body, void* argument);
typedef void (*OrtCustomJoinThreadFn)(OrtCustomThreadHandle thread);

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t logging_severity_level;
  const char* log_id;
  OrtLoggingFunction custom_logging_function;
  void* custom_logging_param;
  const OrtThreadingOptions* threading_options;
  const OrtKeyValuePairs* config_entries;
};

/* `version` is the ORT_API_VERSION that the operator was built for, and tells how many members it has. An undefined
 * element type stands for any. */
struct OrtCustomOp {
  uint32_t version;
  void* (*CreateKernel)(const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info);
  const char* (*GetName)(const OrtCustomOp* self);
  const char* (*GetExecutionProviderType)(const OrtCustomOp* self);
  ONNXTensorElementDataType (*GetInputType)(const OrtCustomOp* self, size_t index);
  size_t (*GetInputTypeCount)(const OrtCustomOp* self);
  ONNXTensorElementDataType (*GetOutputType)(const OrtCustomOp* self, size_t index);
  size_t (*GetOutputTypeCount)(const OrtCustomOp* self);
  void (*KernelCompute)(void* kernel, OrtKernelContext* context);
  void (*KernelDestroy)(void* kernel);
  /* From version 8 */
  OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const OrtCustomOp* self, size_t index);
  OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const OrtCustomOp* self, size_t index);
  /* From version 13 */
  OrtMemType (*GetInputMemoryType)(const OrtCustomOp* self, size_t index);
  /* From version 14 */
  int (*GetVariadicInputMinArity)(const OrtCustomOp* self);
  int (*GetVariadicInputHomogeneity)(const OrtCustomOp* self);
  int (*GetVariadicOutputMinArity)(const OrtCustomOp* self);
  int (*GetVariadicOutputHomogeneity)(const OrtCustomOp* self);
  /* From version 16, and used where KernelCompute is null */
  OrtStatus* (*CreateKernelV2)(const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info, void** kernel);
  OrtStatus* (*KernelComputeV2)(void* kernel, OrtKernelContext* context);
  /* From version 17 */
  OrtStatus* (*InferOutputShapeFn)(const OrtCustomOp* self, OrtShapeInferContext* context);
  int (*GetStartVersion)(const OrtCustomOp* self);
  int (*GetEndVersion)(const OrtCustomOp* self);
  /* From version 18 */
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  size_t (*GetAliasMap)(int** inputs, int** outputs);
  void (*ReleaseAliasMap)(int* inputs, int* outputs);
};

/* `version` is the ORT_API_VERSION that the allocator was built for. Members after Info may be null. */
struct OrtAllocator {
  uint32_t version;
  void* (*Alloc)(OrtAllocator* self, size_t bytes);
  void (*Free)(OrtAllocator* self, void* memory);
  const OrtMemoryInfo* (*Info)(const OrtAllocator* self);
  void* (*Reserve)(OrtAllocator* self, size_t bytes);
  OrtStatus* (*GetStats)(const OrtAllocator* self, OrtKeyValuePairs** statistics);
  void* (*AllocOnStream)(OrtAllocator* self, size_t bytes, OrtSyncStream* stream);
  OrtStatus* (*Shrink)(OrtAllocator* self);
};

#include "plugin_abi.h"

#define ORTOLAN_SLOT(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

struct OrtApi {
#define ORTOLAN_TABLE_OrtApi
#include "abi_slots.def"
#undef ORTOLAN_TABLE_OrtApi
};

struct OrtModelEditorApi {
#define ORTOLAN_TABLE_OrtModelEditorApi
#include "abi_slots.def"
#undef ORTOLAN_TABLE_OrtModelEditorApi
};

struct OrtCompileApi {
#define ORTOLAN_TABLE_OrtCompileApi
#include "abi_slots.def"
#undef ORTOLAN_TABLE_OrtCompileApi
};

struct OrtInteropApi {
#define ORTOLAN_TABLE_OrtInteropApi
#include "abi_slots.def"
#undef ORTOLAN_TABLE_OrtInteropApi
};

struct OrtEpApi {
#define ORTOLAN_TABLE_OrtEpApi
#include "abi_slots.def"
#undef ORTOLAN_TABLE_OrtEpApi
};

#undef ORTOLAN_SLOT

struct OrtApiBase {
  /* Null if `version` is newer than the library. */
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)(void);
};

__attribute__((visibility("default"))) const OrtApiBase* OrtGetApiBase(void);
__attribute__((visibility("default"))) OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(
    OrtSessionOptions* options, int use_arena);

#ifdef __cplusplus
}
#endif

#endif
