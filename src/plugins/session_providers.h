#pragma once

#include "onnx/writer.h"
#include "plugins/partition.h"

namespace ortolan::engine {

// The devices of one provider that a session has been asked to use.
using ProviderChoice = std::vector<DevicePtr>;

// The plugins of one session.
class SessionProviders {
 public:
  SessionProviders(const std::vector<ProviderChoice>& choices, const OrtSessionOptions& options,
                   const KernelHost& host);

  // Takes the plugins' shares out of the model, and adds the lowerings of what stands in for them. `context` gets the
  // model with an EPContext node for each compiled part, and the number of those.
  void partition(Model& model, const ModelSource& source, CustomOperators& lowerings, Assignment& assignment,
                 const std::function<void(const Model&, size_t)>& context) const;

  // Calls `run` between the providers' own start and end of a run.
  void around_run(const OrtRunOptions& options, OrtSyncStream* stream, FunctionRef<void()> run) const;

  // Null if none of them has such memory.
  Provider* owner_of(const OrtMemoryInfo& memory) const;

  // From and to a caller's value on a device.
  OrtValue to_host(const OrtValue& value) const;
  void from_host(const OrtValue& value, OrtValue& target) const;

  std::vector<std::shared_ptr<Provider>> all;
};

}  // namespace ortolan::engine
