/* The structures that a plugin execution provider fills in. abi.h includes this file.
 *
 * `ort_version_supported` is the ORT_API_VERSION that the plugin was built for, and tells how many members there are.
 */

/* The two functions that a plugin exports, as CreateEpFactories and ReleaseEpFactory. */
typedef OrtStatus* (*CreateEpApiFactoriesFn)(const char* registered_name, const OrtApiBase* base,
                                             const OrtLogger* logger, OrtEpFactory** factories, size_t room,
                                             size_t* count);
typedef OrtStatus* (*ReleaseEpApiFactoryFn)(OrtEpFactory* factory);

struct OrtEpFactory {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEpFactory* self);
  const char* (*GetVendor)(const OrtEpFactory* self);
  OrtStatus* (*GetSupportedDevices)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t hardware_count,
                                    OrtEpDevice** devices, size_t room, size_t* count);
  OrtStatus* (*CreateEp)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                         const OrtKeyValuePairs* const* metadata, size_t count, const OrtSessionOptions* options,
                         const OrtLogger* logger, OrtEp** ep);
  void (*ReleaseEp)(OrtEpFactory* self, OrtEp* ep);
  /* From version 23 */
  uint32_t (*GetVendorId)(const OrtEpFactory* self);
  const char* (*GetVersion)(const OrtEpFactory* self);
  OrtStatus* (*ValidateCompiledModelCompatibilityInfo)(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                                       size_t count, const char* info,
                                                       OrtCompiledModelCompatibility* verdict);
  OrtStatus* (*CreateAllocator)(OrtEpFactory* self, const OrtMemoryInfo* memory, const OrtKeyValuePairs* options,
                                OrtAllocator** allocator);
  void (*ReleaseAllocator)(OrtEpFactory* self, OrtAllocator* allocator);
  OrtStatus* (*CreateDataTransfer)(OrtEpFactory* self, OrtDataTransferImpl** transfer);
  bool (*IsStreamAware)(const OrtEpFactory* self);
  OrtStatus* (*CreateSyncStreamForDevice)(OrtEpFactory* self, const OrtMemoryDevice* device,
                                          const OrtKeyValuePairs* options, OrtSyncStreamImpl** stream);
  /* From version 24 */
  OrtStatus* (*GetHardwareDeviceIncompatibilityDetails)(OrtEpFactory* self, const OrtHardwareDevice* hardware,
                                                        OrtDeviceEpIncompatibilityDetails* details);
  OrtStatus* (*CreateExternalResourceImporterForDevice)(OrtEpFactory* self, const OrtEpDevice* device,
                                                        OrtExternalResourceImporterImpl** importer);
  OrtStatus* (*GetNumCustomOpDomains)(OrtEpFactory* self, size_t* count);
  OrtStatus* (*GetCustomOpDomains)(OrtEpFactory* self, OrtCustomOpDomain** domains, size_t count);
  /* From version 25 */
  OrtStatus* (*InitGraphicsInterop)(OrtEpFactory* self, const OrtEpDevice* device,
                                    const OrtGraphicsInteropConfig* config);
  OrtStatus* (*DeinitGraphicsInterop)(OrtEpFactory* self, const OrtEpDevice* device);
};

struct OrtEp {
  uint32_t ort_version_supported;
  const char* (*GetName)(const OrtEp* self);
  /* From version 23 */
  OrtStatus* (*GetCapability)(OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  OrtStatus* (*Compile)(OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                        OrtNodeComputeInfo** compiled, OrtNode** context_nodes);
  void (*ReleaseNodeComputeInfos)(OrtEp* self, OrtNodeComputeInfo** compiled, size_t count);
  OrtStatus* (*GetPreferredDataLayout)(OrtEp* self, OrtEpDataLayout* layout);
  OrtStatus* (*ShouldConvertDataLayoutForOp)(OrtEp* self, const char* domain, const char* op_type,
                                             OrtEpDataLayout layout, int* answer);
  OrtStatus* (*SetDynamicOptions)(OrtEp* self, const char* const* keys, const char* const* values, size_t count);
  OrtStatus* (*OnRunStart)(OrtEp* self, const OrtRunOptions* options);
  OrtStatus* (*OnRunEnd)(OrtEp* self, const OrtRunOptions* options, bool waits);
  OrtStatus* (*CreateAllocator)(OrtEp* self, const OrtMemoryInfo* memory, OrtAllocator** allocator);
  OrtStatus* (*CreateSyncStreamForDevice)(OrtEp* self, const OrtMemoryDevice* device, OrtSyncStreamImpl** stream);
  const char* (*GetCompiledModelCompatibilityInfo)(OrtEp* self, const OrtGraph* graph);
  /* From version 24 */
  OrtStatus* (*GetKernelRegistry)(OrtEp* self, const OrtKernelRegistry** registry);
  OrtStatus* (*IsConcurrentRunSupported)(OrtEp* self, bool* answer);
  /* From version 25 */
  OrtStatus* (*Sync)(OrtEp* self);
  OrtStatus* (*CreateProfiler)(OrtEp* self, OrtEpProfilerImpl** profiler);
  /* From version 26 */
  bool (*IsGraphCaptureEnabled)(const OrtEp* self);
  bool (*IsGraphCaptured)(const OrtEp* self, int graph);
  OrtStatus* (*ReplayGraph)(OrtEp* self, int graph);
  OrtGraphCaptureNodeAssignmentPolicy (*GetGraphCaptureNodeAssignmentPolicy)(const OrtEp* self);
  OrtStatus* (*GetAvailableResource)(const OrtEp* self, OrtResourceCount* available);
  /* From version 27 */
  OrtStatus* (*OnSessionInitializationEnd)(OrtEp* self);
  OrtStatus* (*GetDefaultMemoryDevice)(const OrtEp* self, const OrtMemoryDevice** device);
  OrtStatus* (*ReleaseCapturedGraph)(OrtEp* self, int graph);
};

struct OrtNodeFusionOptions {
  uint32_t ort_version_supported;
  bool drop_constant_initializers;
};

struct OrtNodeComputeInfo {
  uint32_t ort_version_supported;
  OrtStatus* (*CreateState)(OrtNodeComputeInfo* self, OrtNodeComputeContext* context, void** state);
  OrtStatus* (*Compute)(OrtNodeComputeInfo* self, void* state, OrtKernelContext* context);
  void (*ReleaseState)(OrtNodeComputeInfo* self, void* state);
};

struct OrtKernelImpl {
  uint32_t ort_version_supported;
  uint32_t flags;
  OrtStatus* (*Compute)(OrtKernelImpl* self, OrtKernelContext* context);
  void (*Release)(OrtKernelImpl* self);
  OrtStatus* (*PrePackWeight)(OrtKernelImpl* self, const OrtValue* weight, int input, OrtAllocator* allocator,
                              OrtSharedPrePackedWeightCache* cache, bool* is_packed);
  OrtStatus* (*SetSharedPrePackedWeight)(OrtKernelImpl* self, const void* const* buffers, const size_t* sizes,
                                         size_t count, int input);
};

struct OrtLoopKernelHelper {
  uint32_t ort_version_supported;
  void (*Release)(OrtLoopKernelHelper* self);
  OrtStatus* (*ConcatOutput)(OrtLoopKernelHelper* self, void* stream, const OrtValue* const* parts, size_t count,
                             void* output, size_t bytes);
};

struct OrtScanKernelHelper {
  uint32_t ort_version_supported;
  void (*Release)(OrtScanKernelHelper* self);
  OrtStatus* (*Transpose)(OrtScanKernelHelper* self, const size_t* order, size_t rank, const OrtValue* input,
                          OrtSyncStream* stream, OrtValue* output);
};

struct OrtDataTransferImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtDataTransferImpl* self);
  bool (*CanCopy)(const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to);
  OrtStatus* (*CopyTensors)(OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                            size_t count);
};

struct OrtSyncNotificationImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtSyncNotificationImpl* self);
  OrtStatus* (*Activate)(OrtSyncNotificationImpl* self);
  OrtStatus* (*WaitOnDevice)(OrtSyncNotificationImpl* self, OrtSyncStream* consumer);
  OrtStatus* (*WaitOnHost)(OrtSyncNotificationImpl* self);
};

struct OrtSyncStreamImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtSyncStreamImpl* self);
  void* (*GetHandle)(OrtSyncStreamImpl* self);
  OrtStatus* (*CreateNotification)(OrtSyncStreamImpl* self, OrtSyncNotificationImpl** notification);
  OrtStatus* (*Flush)(OrtSyncStreamImpl* self);
  OrtStatus* (*OnSessionRunEnd)(OrtSyncStreamImpl* self);
};

struct OrtEpProfilerImpl {
  uint32_t ort_version_supported;
  void (*Release)(OrtEpProfilerImpl* self);
  OrtStatus* (*StartProfiling)(OrtEpProfilerImpl* self, int64_t nanoseconds_since_start);
  OrtStatus* (*StartEvent)(OrtEpProfilerImpl* self, uint64_t id);
  OrtStatus* (*StopEvent)(OrtEpProfilerImpl* self, uint64_t id, const OrtProfilingEvent* event);
  OrtStatus* (*EndProfiling)(OrtEpProfilerImpl* self, OrtProfilingEventsContainer* events);
};

struct OrtExternalMemoryDescriptor {
  uint32_t version;
  OrtExternalMemoryHandleType handle_type;
  void* native_handle;
  size_t size_bytes;
  size_t offset_bytes;
};

struct OrtExternalSemaphoreDescriptor {
  uint32_t version;
  OrtExternalSemaphoreType type;
  void* native_handle;
};

struct OrtExternalTensorDescriptor {
  uint32_t version;
  ONNXTensorElementDataType element_type;
  const int64_t* shape;
  size_t rank;
  size_t offset_bytes;
};

struct OrtGraphicsInteropConfig {
  uint32_t version;
  OrtGraphicsApi graphics_api;
  void* command_queue;
  const OrtKeyValuePairs* additional_options;
};

struct OrtExternalMemoryHandle {
  uint32_t version;
  const OrtEpDevice* ep_device;
  OrtExternalMemoryDescriptor descriptor;
  void (*Release)(OrtExternalMemoryHandle* self);
};

struct OrtExternalSemaphoreHandle {
  uint32_t version;
  const OrtEpDevice* ep_device;
  OrtExternalSemaphoreDescriptor descriptor;
  void (*Release)(OrtExternalSemaphoreHandle* self);
};

struct OrtExternalResourceImporterImpl {
  uint32_t ort_version_supported;
  bool (*CanImportMemory)(const OrtExternalResourceImporterImpl* self, OrtExternalMemoryHandleType type);
  OrtStatus* (*ImportMemory)(OrtExternalResourceImporterImpl* self, const OrtExternalMemoryDescriptor* described,
                             OrtExternalMemoryHandle** memory);
  void (*ReleaseMemory)(OrtExternalResourceImporterImpl* self, OrtExternalMemoryHandle* memory);
  OrtStatus* (*CreateTensorFromMemory)(OrtExternalResourceImporterImpl* self, const OrtExternalMemoryHandle* memory,
                                       const OrtExternalTensorDescriptor* described, OrtValue** tensor);
  bool (*CanImportSemaphore)(const OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreType type);
  OrtStatus* (*ImportSemaphore)(OrtExternalResourceImporterImpl* self, const OrtExternalSemaphoreDescriptor* described,
                                OrtExternalSemaphoreHandle** semaphore);
  void (*ReleaseSemaphore)(OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreHandle* semaphore);
  OrtStatus* (*WaitSemaphore)(OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreHandle* semaphore,
                              OrtSyncStream* stream, uint64_t value);
  OrtStatus* (*SignalSemaphore)(OrtExternalResourceImporterImpl* self, OrtExternalSemaphoreHandle* semaphore,
                                OrtSyncStream* stream, uint64_t value);
  void (*Release)(OrtExternalResourceImporterImpl* self);
};
