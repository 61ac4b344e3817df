#pragma once

#include "plugins/library.h"
#include "providers/kernel.h"

struct OrtProfilingEvent {
  OrtProfilingEventCategory category;
  int32_t process;
  int32_t thread;
  std::string name;
  int64_t start;  // in microseconds, like the duration
  int64_t duration;
  ortolan::engine::Config arguments;
};

struct OrtProfilingEventsContainer {
  std::vector<OrtProfilingEvent> events;
};

namespace ortolan::engine {

// A plugin's execution provider in one session, with its memory, its stream and its profiler.
class Provider : public std::enable_shared_from_this<Provider> {
 public:
  Provider(std::vector<DevicePtr> devices, const OrtSessionOptions& options, KernelHost host);
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  ~Provider() = default;

  const std::string& name() const { return devices_[0]->provider; }
  const std::vector<DevicePtr>& devices() const { return devices_; }
  OrtEp& ep() const { return *ep_; }
  const std::shared_ptr<KernelHost>& host() const { return host_; }

  // Does nothing if the plugin lacks that function.
  template <class Member>
  void call(uint32_t version, Member OrtEp::* member, auto... arguments) const {
    if (const auto function = since(version, *ep_, member)) check_status(function(ep_.get(), arguments...));
  }

  // Whether its values lie where the processor cannot reach them.
  bool has_device() const { return memory_ != nullptr; }
  OrtAllocator* allocator_for(const OrtMemoryInfo& memory) const;
  OrtValue allocate(ElementType type, const Shape& shape, bool is_constant = false);
  // These are complete on return.
  OrtValue upload(const OrtValue& value, bool is_constant = false);
  void transfer(const OrtValue& from, OrtValue& to);
  // Frees the value once the stream no longer needs it.
  void retire(OrtValue value);

  // The result keeps other runs out, if the provider cannot have several at once.
  std::unique_lock<std::mutex> start_run(const OrtRunOptions& options, OrtSyncStream* given);
  void end_run(const OrtRunOptions& options);
  OrtSyncStream* stream() const { return stream_; }

  void start_profiling(std::chrono::system_clock::time_point origin);
  // Runs a step, between the calls that tell the profiler of it.
  void traced(const OrtKernelInfo& node, FunctionRef<void()> step);
  // Events of the Chrome trace format, each with a comma in front.
  std::string end_profiling();

 private:
  void open_device();
  void wait();

  const std::vector<DevicePtr> devices_;
  Factory& factory_;
  const std::shared_ptr<KernelHost> host_;
  std::shared_ptr<OrtEp> ep_;
  std::shared_ptr<const OrtMemoryInfo> memory_;
  std::shared_ptr<OrtAllocator> allocator_;
  std::shared_ptr<OrtAllocator> constant_allocator_;
  std::shared_ptr<OrtAllocator> host_allocator_;

  bool takes_turns_ = false;
  std::mutex turn_;
  std::optional<OrtSyncStream> own_stream_;
  OrtSyncStream* stream_ = nullptr;
  std::vector<OrtValue> retired_;

  PluginOwned<OrtEpProfilerImpl> profiler_;
  std::atomic<bool> is_profiling_ = false;
  std::chrono::system_clock::time_point origin_;
};

}  // namespace ortolan::engine
