#pragma once

#include "plugins/kernel_registry.h"
#include "plugins/provider.h"

struct OrtNodeComputeContext {
  std::string name;
};

// The buffers that a kernel has packed one weight into.
struct OrtSharedPrePackedWeightCache {
  std::vector<ortolan::engine::Memory> buffers;
  std::vector<size_t> sizes;
};

namespace ortolan::engine {

// The constants that lie on a provider's device already.
using UploadedWeights = std::map<std::shared_ptr<Weight>, OrtValue>;

// What a plugin runs in the place of one node, or of several that it has fused.
class PluginStep {
 public:
  // With a kernel from the provider's registry.
  PluginStep(std::shared_ptr<Provider> provider, const OrtNode& node, const OrtKernelRegistry::Entry& kernel,
             UploadedWeights& uploaded);
  // With what the provider has compiled.
  PluginStep(std::shared_ptr<Provider> provider, const OrtNode& fused,
             const std::shared_ptr<OrtNodeComputeInfo>& compiled, UploadedWeights& uploaded);
  PluginStep(const PluginStep&) = delete;
  PluginStep& operator=(const PluginStep&) = delete;
  ~PluginStep() = default;

  // Whether the plugin has asked us to run this If, Loop or Scan.
  bool is_ours() const { return compute == nullptr; }
  bool is_on_device(const std::map<size_t, OrtMemType>& side, size_t index) const {
    return provider->has_device() && definition.memory_of(side, index) == OrtMemTypeDefault;
  }

  const std::shared_ptr<Provider> provider;
  const OrtKernelDef definition;
  OrtKernelInfo info;
  std::vector<bool> is_bound;  // for each input: whether it is a constant that the step holds, or has packed

 private:
  void describe(const OrtNode& node, UploadedWeights& uploaded);
  void pack_weights(OrtKernelImpl& kernel);

  std::vector<std::shared_ptr<const OrtSharedPrePackedWeightCache>> packed_;

 public:
  // Comes last, so that the plugin's kernel goes before what it refers to.
  std::function<OrtStatus*(OrtKernelContext*)> compute;
};

// What CreateIfKernel and its like give. We run the node, so the helper is only kept until its release.
OrtKernelImpl* control_flow_kernel(std::function<void()> release_helper);

// Adds the step, with a copy wherever a value crosses the border of its device.
void lower_step(const std::shared_ptr<const PluginStep>& step, Lowering& node);

}  // namespace ortolan::engine
