#include "plugins/step.h"

#include "base/lasting.h"
#include "tensor/copy.h"

namespace ortolan::engine {
namespace {

struct ControlFlowKernel : OrtKernelImpl {
  static void release(OrtKernelImpl* kernel) {
    const std::unique_ptr<ControlFlowKernel> self(static_cast<ControlFlowKernel*>(kernel));
    self->release_helper();
  }

  std::function<void()> release_helper;
};

// Kernels of any session that pack a weight to the same bytes share them.
class PackedWeights {
 public:
  using Packed = OrtSharedPrePackedWeightCache;

  std::shared_ptr<const Packed> share(Packed own) {
    const auto bytes = [](const Packed& packed, size_t i) {
      return std::string_view(reinterpret_cast<const char*>(packed.buffers[i].get()), packed.sizes[i]);
    };
    const size_t hash = std::hash<std::string_view>()(bytes(own, 0));
    const std::scoped_lock lock(mutex_);
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    for (auto [entry, end] = known_.equal_range(hash); entry != end; ++entry) {
      const std::shared_ptr<const Packed> other = entry->second.lock();
      bool is_equal = other && other->sizes == own.sizes;
      for (size_t i = 0; is_equal && i < own.sizes.size(); ++i) is_equal = bytes(own, i) == bytes(*other, i);
      if (is_equal) return other;
    }
    const auto shared = std::make_shared<const Packed>(std::move(own));
    known_.emplace(hash, shared);
    return shared;
  }

 private:
  std::mutex mutex_;
  std::multimap<size_t, std::weak_ptr<const Packed>> known_;
};

}  // namespace

OrtKernelImpl* control_flow_kernel(std::function<void()> release_helper) {
  return new ControlFlowKernel{{ORT_API_VERSION, 0, nullptr, ControlFlowKernel::release, nullptr, nullptr},
                               std::move(release_helper)};
}

PluginStep::PluginStep(std::shared_ptr<Provider> provider, const OrtNode& node, const OrtKernelRegistry::Entry& kernel,
                       UploadedWeights& uploaded)
    : provider(std::move(provider)), definition(kernel.definition) {
  describe(node, uploaded);
  OrtKernelImpl* made = nullptr;
  check_status(kernel.create(kernel.state, &info, &made));
  check(made && made->Release, ErrorCode::Failed, "the plugin has made no kernel");
  const std::shared_ptr<OrtKernelImpl> own(made, ReleaseSelf());
  if (made->Release == ControlFlowKernel::release) return;
  check(made->Compute && node.subgraphs.empty(), ErrorCode::Failed,
        "the plugin's kernel has no Compute, or is for a node with subgraphs");
  pack_weights(*made);
  compute = [own](OrtKernelContext* context) { return own->Compute(own.get(), context); };
}

PluginStep::PluginStep(std::shared_ptr<Provider> provider, const OrtNode& fused,
                       const std::shared_ptr<OrtNodeComputeInfo>& compiled, UploadedWeights& uploaded)
    : provider(std::move(provider)) {
  check(compiled && compiled->CreateState && compiled->Compute, ErrorCode::Failed,
        "the plugin has compiled nothing for it");
  describe(fused, uploaded);
  OrtNodeComputeContext context = {fused.node.name};
  void* made = nullptr;
  check_status(compiled->CreateState(compiled.get(), &context, &made));
  const std::shared_ptr<void> state(made, [compiled](void* own) {
    if (compiled->ReleaseState) compiled->ReleaseState(compiled.get(), own);
  });
  compute = [compiled, state](OrtKernelContext* call) { return compiled->Compute(compiled.get(), state.get(), call); };
}

void PluginStep::describe(const OrtNode& node, UploadedWeights& uploaded) {
  info.host = provider->host();
  std::tie(info.name, info.domain, info.op_type, info.since_version) =
      std::tie(node.node.name, node.node.domain, node.node.op_type, node.since_version);
  for (const auto& [name, value] : node.attributes) {
    const auto* tensor = std::get_if<Tensor>(&value);
    info.attributes.push_back({name, tensor ? Attribute(dense_copy(*tensor)) : value});
  }
  for (const OrtValueInfo* output : node.outputs)
    info.outputs.push_back(output ? OrtKernelInfo::Port{output->name, output->type} : OrtKernelInfo::Port());
  for (const OrtValueInfo* input : node.inputs) {
    const bool is_on_device = this->is_on_device(definition.input_memory, info.inputs.size());
    OrtKernelInfo::Port& port =
        info.inputs.emplace_back(input ? OrtKernelInfo::Port{input->name, input->type} : OrtKernelInfo::Port());
    is_bound.push_back(input && input->weight && input->weight->is_constant);
    if (!is_bound.back()) continue;
    if (is_on_device && !uploaded.contains(input->weight))
      uploaded[input->weight] = provider->upload({copy_out(input->weight->source)}, true);
    port.constant = is_on_device ? uploaded[input->weight] : input->weight->value();
  }
}

void PluginStep::pack_weights(OrtKernelImpl& kernel) {
  for (int input = 0; kernel.PrePackWeight && input < std::ssize(info.inputs); ++input) {
    std::optional<OrtValue>& weight = info.inputs[input].constant;
    if (!weight) continue;
    // Equal bytes can be found only where the processor reaches them.
    const bool may_share = !provider->has_device();
    OrtSharedPrePackedWeightCache cache;
    bool is_packed = false;
    check_status(kernel.PrePackWeight(&kernel, &*weight, input,
                                      may_share ? &default_allocator() : info.host->device_allocator,
                                      may_share ? &cache : nullptr, &is_packed));
    if (is_packed) weight.reset();
    if (cache.buffers.empty()) continue;
    check(kernel.SetSharedPrePackedWeight != nullptr, ErrorCode::Failed,
          "the plugin's kernel has no SetSharedPrePackedWeight");
    const auto& shared = *packed_.emplace_back(lasting<PackedWeights>().share(std::move(cache)));
    std::vector<const void*> buffers;
    std::ranges::transform(shared.buffers, std::back_inserter(buffers), &Memory::get);
    check_status(kernel.SetSharedPrePackedWeight(&kernel, buffers.data(), shared.sizes.data(), buffers.size(), input));
  }
}

}  // namespace ortolan::engine
