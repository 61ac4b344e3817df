#include "plugins/session_providers.h"

#include "plugins/annotate.h"

namespace ortolan::engine {
namespace {

void within_provider(const std::string& name, FunctionRef<void()> work) try { work(); } catch (const Error& error) {
  throw error.within(format("the provider {}", quote(name)));
}

void run_within(std::span<const std::shared_ptr<Provider>> providers, const OrtRunOptions& options,
                OrtSyncStream* stream, FunctionRef<void()> run) {
  if (providers.empty()) return run();
  Provider& provider = *providers[0];
  std::unique_lock<std::mutex> turn;
  within_provider(provider.name(), [&] { turn = provider.start_run(options, stream); });
  std::exception_ptr failure;
  try {
    run_within(providers.subspan(1), options, stream, run);
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    within_provider(provider.name(), [&] { provider.end_run(options); });
  } catch (...) {
    if (!failure) throw;
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

SessionProviders::SessionProviders(const std::vector<ProviderChoice>& choices, const OrtSessionOptions& options,
                                   const KernelHost& host) {
  for (const ProviderChoice& devices : choices)
    within_provider(devices[0]->provider, [&] { all.push_back(std::make_shared<Provider>(devices, options, host)); });
}

void SessionProviders::partition(Model& model, const ModelSource& source, CustomOperators& lowerings,
                                 Assignment& assignment,
                                 const std::function<void(const Model&, size_t)>& context) const {
  annotate(model, lowerings);
  Partitioner partitioner(model, source, lowerings, assignment);
  for (const std::shared_ptr<Provider>& provider : all)
    within_provider(provider->name(), [&] { partitioner.offer(provider); });
  if (context) context(partitioner.context_model(), partitioner.context_nodes());
}

void SessionProviders::around_run(const OrtRunOptions& options, OrtSyncStream* stream, FunctionRef<void()> run) const {
  run_within(all, options, stream, run);
}

Provider* SessionProviders::owner_of(const OrtMemoryInfo& memory) const {
  const auto found =
      std::ranges::find_if(all, [&](const auto& provider) { return provider->allocator_for(memory) != nullptr; });
  return found == all.end() ? nullptr : found->get();
}

OrtValue SessionProviders::to_host(const OrtValue& value) const {
  OrtValue copy = {allocate_value(value.tensor.type, value.tensor.shape, default_allocator())};
  Provider* owner = owner_of(memory_of(value));
  owner ? owner->transfer(value, copy) : libraries().copy(value, copy);
  return copy;
}

void SessionProviders::from_host(const OrtValue& value, OrtValue& target) const {
  Provider* owner = owner_of(memory_of(target));
  owner ? owner->transfer(value, target) : libraries().copy(value, target);
}

}  // namespace ortolan::engine
