#include "plugins/provider.h"

#include <nlohmann/json.hpp>

#include "tensor/bit_packing.h"

namespace ortolan::engine {

Provider::Provider(std::vector<DevicePtr> devices, const OrtSessionOptions& options, KernelHost host)
    : devices_(std::move(devices)),
      factory_(*devices_[0]->factory),
      host_(std::make_shared<KernelHost>(std::move(host))) {
  std::vector<const OrtHardwareDevice*> hardware;
  std::vector<const OrtKeyValuePairs*> metadata;
  for (const DevicePtr& device : devices_) {
    hardware.push_back(device->hardware);
    metadata.push_back(&device->metadata);
  }
  OrtEpFactory* factory = factory_.handle.get();
  OrtEp* made = nullptr;
  check_status(factory->CreateEp(factory, hardware.data(), metadata.data(), hardware.size(), &options,
                                 reinterpret_cast<const OrtLogger*>(&host_->logger), &made));
  check(made != nullptr, ErrorCode::Failed, "its factory has made no provider");
  ep_.reset(made, [factory](OrtEp* ep) { factory->ReleaseEp(factory, ep); });
  check(since(23, *ep_, &OrtEp::GetCapability) != nullptr, ErrorCode::Failed, "it has no GetCapability");
  const auto captures = since(26, *ep_, &OrtEp::IsGraphCaptureEnabled);
  check(!captures || !captures(made), ErrorCode::NotImplemented, "graph capture is not supported");
  host_->ep = made;
  bool is_concurrent = true;
  call(24, &OrtEp::IsConcurrentRunSupported, &is_concurrent);
  open_device();
  takes_turns_ = !is_concurrent || own_stream_;
}

void Provider::open_device() {
  const auto open = [&](const std::optional<OrtMemoryInfo>& memory) -> std::shared_ptr<OrtAllocator> {
    if (!memory) return nullptr;
    OrtAllocator* made = nullptr;
    call(23, &OrtEp::CreateAllocator, &*memory, &made);
    return made ? factory_.adopt(made) : factory_.make_allocator(*memory, nullptr);
  };
  const OrtEpDevice& device = *devices_[0];
  host_allocator_ = open(device.host_memory);
  const OrtMemoryDevice* preferred = nullptr;
  call(27, &OrtEp::GetDefaultMemoryDevice, &preferred);
  if (!device.memory || device.memory->is_reachable() || (preferred && memory_on(preferred).is_reachable())) return;
  memory_ = std::make_shared<const OrtMemoryInfo>(*device.memory);
  allocator_ = open(device.memory);
  constant_allocator_ = device.memory_for_constants ? open(device.memory_for_constants) : allocator_;
  check(allocator_ && constant_allocator_ && factory_.transfer, ErrorCode::Failed,
        "it has memory of its own, but no allocator or no transfer for that");
  host_->device_allocator = allocator_.get();

  OrtEpFactory* factory = factory_.handle.get();
  if (factory->IsStreamAware == nullptr || !factory->IsStreamAware(factory)) return;
  OrtSyncStreamImpl* stream = nullptr;
  call(23, &OrtEp::CreateSyncStreamForDevice, device_of(*memory_), &stream);
  if (stream == nullptr && factory->CreateSyncStreamForDevice)
    check_status(factory->CreateSyncStreamForDevice(factory, device_of(*memory_), nullptr, &stream));
  if (stream) own_stream_.emplace(OrtSyncStream{device.factory, PluginOwned<OrtSyncStreamImpl>(stream)});
}

OrtAllocator* Provider::allocator_for(const OrtMemoryInfo& memory) const {
  if (memory_ && are_on_one_device(memory, *memory_)) return allocator_.get();
  return host_allocator_ && are_on_one_device(memory, *devices_[0]->host_memory) ? host_allocator_.get() : nullptr;
}

OrtValue Provider::allocate(ElementType type, const Shape& shape, bool is_constant) {
  check(type != ElementType::String && type != ElementType::Container, ErrorCode::Failed,
        "a value of the type {} cannot lie on the device of {}", type, name());
  Tensor tensor = Tensor::borrow(type, shape, nullptr);
  OrtAllocator* from = (is_constant ? constant_allocator_ : allocator_).get();
  if (const size_t bytes = stored_bytes(tensor); bytes > 0) {
    const bool is_on_stream = !is_constant && stream_ && from->version >= 23 && from->AllocOnStream;
    tensor.data =
        static_cast<std::byte*>(is_on_stream ? from->AllocOnStream(from, bytes, stream_) : from->Alloc(from, bytes));
    check(tensor.data != nullptr, ErrorCode::Failed, "out of memory: the device of {} refused {} bytes", name(), bytes);
    tensor.owner =
        Memory(tensor.data, [self = shared_from_this(), from](std::byte* memory) { from->Free(from, memory); });
  }
  return {std::move(tensor), memory_};
}

void Provider::transfer(const OrtValue& from, OrtValue& to) {
  if (from.tensor.count() == 0) return;
  const OrtValue* sources[] = {&from};
  OrtValue* targets[] = {&to};
  check_status(
      factory_.transfer->CopyTensors(factory_.transfer.get(), sources, targets, stream_ ? &stream_ : nullptr, 1));
  wait();
}

OrtValue Provider::upload(const OrtValue& value, bool is_constant) {
  OrtValue copy = allocate(value.tensor.type, value.tensor.shape, is_constant);
  transfer(value, copy);
  return copy;
}

void Provider::retire(OrtValue value) {
  if (stream_) retired_.push_back(std::move(value));
}

void Provider::wait() {
  if (stream_ == nullptr) return;
  const std::vector<OrtValue> done = std::exchange(retired_, {});
  stream_->wait();
}

std::unique_lock<std::mutex> Provider::start_run(const OrtRunOptions& options, OrtSyncStream* given) {
  std::unique_lock turn = takes_turns_ ? std::unique_lock(turn_) : std::unique_lock<std::mutex>();
  call(23, &OrtEp::OnRunStart, &options);
  if (own_stream_) stream_ = given && given->factory.get() == &factory_ ? given : &*own_stream_;
  return turn;
}

void Provider::end_run(const OrtRunOptions& options) {
  if (own_stream_) {
    const std::vector<OrtValue> done = std::exchange(retired_, {});
    OrtSyncStreamImpl* stream = std::exchange(stream_, nullptr)->own.get();
    if (stream->Flush) check_status(stream->Flush(stream));
    if (stream->OnSessionRunEnd) check_status(stream->OnSessionRunEnd(stream));
  }
  call(23, &OrtEp::OnRunEnd, &options, true);
}

void Provider::start_profiling(std::chrono::system_clock::time_point origin) {
  OrtEpProfilerImpl* made = nullptr;
  call(25, &OrtEp::CreateProfiler, &made);
  if (made == nullptr) return;
  profiler_.reset(made);
  origin_ = origin;
  check_status(made->StartProfiling(made, std::chrono::nanoseconds(std::chrono::system_clock::now() - origin).count()));
  is_profiling_ = true;
}

void Provider::traced(const OrtKernelInfo& node, FunctionRef<void()> step) {
  if (!is_profiling_) return step();
  const auto now = [] {
    return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
        .count();
  };
  const int64_t start = now();
  if (profiler_->StartEvent) check_status(profiler_->StartEvent(profiler_.get(), start));
  step();
  const int64_t origin = std::chrono::duration_cast<std::chrono::microseconds>(origin_.time_since_epoch()).count();
  const OrtProfilingEvent event = {OrtProfilingEventCategory_NODE,
                                   0,
                                   0,
                                   node.name + "_kernel_time",
                                   start - origin,
                                   now() - start,
                                   {{"op_name", node.op_type}, {"provider", name()}}};
  if (profiler_->StopEvent) check_status(profiler_->StopEvent(profiler_.get(), start, &event));
}

std::string Provider::end_profiling() {
  if (!is_profiling_.exchange(false)) return {};
  OrtProfilingEventsContainer container;
  check_status(profiler_->EndProfiling(profiler_.get(), &container));
  std::string text;
  for (const auto& [category, process, thread, name, start, duration, arguments] : container.events) {
    const nlohmann::json event = {{"ph", "X"},       {"cat", std::array{"Session", "Node", "Kernel", "Api"}[category]},
                                  {"pid", process},  {"tid", thread},
                                  {"name", name},    {"ts", start},
                                  {"dur", duration}, {"args", arguments}};
    text += ",\n" + event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  return text;
}

}  // namespace ortolan::engine
