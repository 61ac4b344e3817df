#include "base/limits.h"
#include "capi/handles.h"

namespace ortolan::engine {
namespace {

using Side = std::vector<OrtKernelInfo::Port> OrtKernelInfo::*;

template <class Info>
auto& port_at(Info& info, Side side, size_t index) {
  check(index < (info.*side).size(), "the index {} is out of range for {} values", index, (info.*side).size());
  return (info.*side)[index];
}

template <Side kSide>
void port_count(const OrtKernelInfo& info, size_t& out) {
  out = (info.*kSide).size();
}

template <Side kSide>
void port_name(const OrtKernelInfo& info, size_t index, char* buffer, size_t& size) {
  write_text(port_at(info, kSide, index).name, buffer, size);
}

template <Side kSide>
void port_type(const OrtKernelInfo& info, size_t index, OrtTypeInfo*& out) {
  const OrtKernelInfo::Port& port = port_at(info, kSide, index);
  check(!port.name.empty(), ErrorCode::InvalidGraph, "value {} is omitted, and has no type", index);
  out = new OrtTypeInfo(port.type);
}

template <std::string OrtKernelInfo::* kField>
void node_text(const OrtKernelInfo& info, char* buffer, size_t& size) {
  write_text(info.*kField, buffer, size);
}

void constant_input(const OrtKernelInfo& info, size_t index, int& is_constant, const OrtValue*& out) {
  is_constant = index < info.inputs.size() && info.inputs[index].constant;
  if (is_constant) out = &*info.inputs[index].constant;
}

template <class T>
const T& attribute(const OrtKernelInfo& info, Text name) {
  const OrtOpAttr* found = info.find_attribute(name.text);
  check(found != nullptr, ErrorCode::Failed, "the node has no attribute {}", quote(name.text));
  check(std::holds_alternative<T>(found->value), ErrorCode::Failed, "the attribute {} is of another type",
        quote(name.text));
  return std::get<T>(found->value);
}

template <class T>
void number_attribute(const OrtKernelInfo& info, Text name, T& out) {
  out = attribute<T>(info, name);
}

// With a null buffer, it only reports the count.
template <class T>
void list_attribute(const OrtKernelInfo& info, Text name, T* buffer, size_t& count) {
  const auto& items = attribute<std::vector<T>>(info, name);
  const size_t room = std::exchange(count, items.size());
  if (buffer == nullptr) return;
  check(count <= room, "the attribute {} has {} items, but there is room for {}", quote(name.text), count, room);
  std::ranges::copy(items, buffer);
}

void string_attribute(const OrtKernelInfo& info, Text name, char* buffer, size_t& size) {
  write_text(attribute<std::string>(info, name), buffer, size);
}

void strings_attribute(const OrtKernelInfo& info, Text name, OrtAllocator* allocator, char*** out, size_t& count) {
  const auto& texts = attribute<std::vector<std::string>>(info, name);
  count = texts.size();
  if (out == nullptr) return;
  check(allocator != nullptr, "the allocator must not be null");
  *out = copies_for_caller(*allocator, {texts.begin(), texts.end()});
}

void tensor_attribute(const OrtKernelInfo& info, Text name, OrtAllocator& allocator, OrtValue*& out) {
  const Tensor stored = copy_out(attribute<Tensor>(info, name));
  const Tensor tensor = allocate_value(stored.type, stored.shape, allocator);
  copy_value(stored, tensor);
  out = new OrtValue{tensor};
}

// The handle of a logger is the logger itself.
const OrtLogger* handle_of(const Logger& logger) { return reinterpret_cast<const OrtLogger*>(&logger); }

const Logger& logger_of(const OrtLogger* handle) {
  check(handle != nullptr, "the logger must not be null");
  return *reinterpret_cast<const Logger*>(handle);
}

void log_message(const OrtLogger* logger, OrtLoggingLevel level, Text message, Text file, int line, Text function) {
  logger_of(logger).log(severity_from(level), message,
                        format("{}:{} {}", std::filesystem::path(file.text).filename().native(), line, function.text));
}

void parallel_for(const OrtKernelContext& context, void (*work)(void*, size_t), size_t count, size_t batches,
                  void* state) {
  check(work != nullptr, "the function must not be null");
  const auto chunks = static_cast<int64_t>(batches == 0 ? count : std::min(batches, count));
  context.node.team.for_each(chunks, [&](int64_t chunk, int /*member*/) {
    const Range items = part_of(static_cast<int64_t>(count), chunks, chunk);
    for (int64_t item = items.begin; item < items.end; ++item) work(state, item);
  });
}

// Null for the processor's memory.
OrtAllocator* device_allocator(const OrtKernelContext& context, const OrtMemoryInfo& memory) {
  if (memory.device == OrtMemoryInfoDeviceType_CPU) return nullptr;
  check(context.info.host->device_allocator != nullptr, "there is no allocator for {} memory", quote(memory.name));
  return context.info.host->device_allocator;
}

void inferred_input(const OrtShapeInferContext& context, size_t index, OrtTensorTypeAndShapeInfo*& out) {
  out = &port_at(context.info, &OrtKernelInfo::inputs, index).type.tensor;
}

void inferred_attribute(const OrtShapeInferContext& context, Text name, const OrtOpAttr*& out) {
  out = context.info.find_attribute(name.text);
  check(out != nullptr, "the node has no attribute {}", quote(name.text));
}

void set_inferred_output(const OrtShapeInferContext& context, size_t index, const OrtTensorTypeAndShapeInfo& inferred) {
  check(inferred.dims.size() <= limits::kRank, "a rank of {} is past the limit of {}", inferred.dims.size(),
        limits::kRank);
  OrtTensorTypeAndShapeInfo& output = port_at(context.info, &OrtKernelInfo::outputs, index).type.tensor;
  output = {inferred.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED ? output.type : inferred.type, inferred.has_shape,
            inferred.dims};
}

}  // namespace

void bind_old_string_attribute(OrtApi& api) {
  ORTOLAN_BIND(KernelInfoGetAttribute_string, [](const OrtKernelInfo& info, Text name, char* buffer, size_t& size) {
    string_attribute(info, name, buffer, size);
    check(buffer != nullptr, "the attribute {} needs a buffer of {} bytes", quote(name.text), size);
  });
}

void bind_kernels(OrtApi& api) {
  using Info = OrtKernelInfo;
  ORTOLAN_BIND(CopyKernelInfo, [](const Info& info, Info*& out) { out = new Info(info); });
  api.ReleaseKernelInfo = release;
  ORTOLAN_BIND(KernelInfo_GetInputCount, port_count<&Info::inputs>);
  ORTOLAN_BIND(KernelInfo_GetOutputCount, port_count<&Info::outputs>);
  ORTOLAN_BIND(KernelInfo_GetInputName, port_name<&Info::inputs>);
  ORTOLAN_BIND(KernelInfo_GetOutputName, port_name<&Info::outputs>);
  ORTOLAN_BIND(KernelInfo_GetInputTypeInfo, port_type<&Info::inputs>);
  ORTOLAN_BIND(KernelInfo_GetOutputTypeInfo, port_type<&Info::outputs>);
  ORTOLAN_BIND(KernelInfoGetConstantInput_tensor, constant_input);
  ORTOLAN_BIND(KernelInfo_GetNodeName, node_text<&Info::name>);
  ORTOLAN_BIND(KernelInfo_GetOperatorDomain, node_text<&Info::domain>);
  ORTOLAN_BIND(KernelInfo_GetOperatorType, node_text<&Info::op_type>);
  ORTOLAN_BIND(KernelInfo_GetOperatorSinceVersion, [](const Info& info, int& out) { out = info.since_version; });
  ORTOLAN_BIND(KernelInfo_GetConfigEntries,
               [](const Info& info, OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs(info.host->config); });
  ORTOLAN_BIND(KernelInfo_GetLogger,
               [](const Info& info, const OrtLogger*& out) { out = handle_of(info.host->logger); });
  ORTOLAN_BIND(KernelInfoGetAllocator, [](const Info& info, OrtMemType type, OrtAllocator*& out) {
    out = type == OrtMemTypeDefault && info.host->device_allocator ? info.host->device_allocator
                                                                   : info.host->heap->new_handle();
  });
  ORTOLAN_BIND(KernelInfoGetAttribute_float, number_attribute<float>);
  ORTOLAN_BIND(KernelInfoGetAttribute_int64, number_attribute<int64_t>);
  ORTOLAN_BIND(KernelInfoGetAttribute_string, string_attribute);
  ORTOLAN_BIND(KernelInfoGetAttribute_tensor, tensor_attribute);
  ORTOLAN_BIND(KernelInfoGetAttributeArray_float, list_attribute<float>);
  ORTOLAN_BIND(KernelInfoGetAttributeArray_int64, list_attribute<int64_t>);
  ORTOLAN_BIND(KernelInfoGetAttributeArray_string, strings_attribute);

  using Context = OrtKernelContext;
  ORTOLAN_BIND(KernelContext_GetInputCount,
               [](const Context& context, size_t& out) { out = context.info.inputs.size(); });
  ORTOLAN_BIND(KernelContext_GetOutputCount,
               [](const Context& context, size_t& out) { out = context.info.outputs.size(); });
  ORTOLAN_BIND(KernelContext_GetInput,
               [](const Context& context, size_t index, const OrtValue*& out) { out = context.input(index); });
  ORTOLAN_BIND(KernelContext_GetOutput,
               [](Context& context, size_t index, const int64_t* dims, size_t rank, OrtValue*& out) {
                 out = context.output(index, shape_argument(dims, rank));
               });
  ORTOLAN_BIND(KernelContext_GetLogger,
               [](const Context& context, const OrtLogger*& out) { out = handle_of(*context.node.logger); });
  ORTOLAN_BIND(KernelContext_ParallelFor, parallel_for);
  ORTOLAN_BIND(KernelContext_GetAllocator, [](const Context& context, const OrtMemoryInfo& memory, OrtAllocator*& out) {
    OrtAllocator* device = device_allocator(context, memory);
    out = device ? device : context.info.host->heap->new_handle();
  });
  ORTOLAN_BIND(KernelContext_GetScratchBuffer,
               [](const Context& context, const OrtMemoryInfo& memory, size_t bytes, void*& out) {
                 OrtAllocator* device = device_allocator(context, memory);
                 out = device ? allocate_for_caller(*device, bytes) : context.info.host->heap->lend(bytes);
               });
  ORTOLAN_BIND(KernelContext_GetGPUComputeStream, [](const Context& context, void*& out) {
    out = context.stream ? context.stream->own->GetHandle(context.stream->own.get()) : nullptr;
  });
  ORTOLAN_BIND(KernelContext_GetSyncStream, [](const Context& context, OrtSyncStream*& out) { out = context.stream; });
  ORTOLAN_BIND(KernelContext_GetResource, [](const Context& /*context*/, int /*version*/, int /*id*/, void*& out) {
    out = nullptr;
    fail(ErrorCode::InvalidArgument, "only the streams of built-in providers have resources");
  });
  // A kernel never writes straight into a caller's tensor.
  ORTOLAN_BIND(KernelContext_GetPreallocatedOutput,
               [](const Context& /*context*/, size_t /*index*/, OrtValue*& out) { out = nullptr; });

  ORTOLAN_BIND(Logger_LogMessage, log_message);
  ORTOLAN_BIND(Logger_GetLoggingSeverityLevel, [](const OrtLogger* logger, OrtLoggingLevel& out) {
    out = static_cast<OrtLoggingLevel>(logger_of(logger).threshold);
  });

  ORTOLAN_BIND(ShapeInferContext_GetInputCount,
               [](const OrtShapeInferContext& context, size_t& out) { out = context.info.inputs.size(); });
  ORTOLAN_BIND(ShapeInferContext_GetInputTypeShape, inferred_input);
  ORTOLAN_BIND(ShapeInferContext_GetAttribute, inferred_attribute);
  ORTOLAN_BIND(ShapeInferContext_SetOutputTypeShape, set_inferred_output);
}

}  // namespace ortolan::engine
