#include "capi/handles.h"

struct OrtArenaCfg {
  size_t most_bytes = 0;  // zero for no limit
};

namespace ortolan::engine {
namespace {

bool is_cpu(const OrtMemoryInfo& info) {
  return info.device == OrtMemoryInfoDeviceType_CPU && info.device_memory == OrtDeviceMemoryType_DEFAULT;
}

void expect_cpu(const OrtMemoryInfo& info) {
  check(is_cpu(info), "there is no allocator for {} memory", quote(info.name));
}

void create_arena_config(const char* const* keys, const size_t* values, size_t count, OrtArenaCfg*& out) {
  constexpr std::string_view kKeys[] = {"max_mem",
                                        "arena_extend_strategy",
                                        "initial_chunk_size_bytes",
                                        "max_dead_bytes_per_chunk",
                                        "initial_growth_chunk_size_bytes",
                                        "max_power_of_two_extend_bytes",
                                        "use_cuda_mempool",
                                        "cuda_mempool_release_threshold",
                                        "cuda_mempool_bytes_to_keep_on_shrink"};
  OrtArenaCfg config;
  for (size_t i = 0; i < count; ++i) {
    const std::string key = text_at(array_argument(keys, count, "the list of keys"), i, "key");
    check(std::ranges::contains(kKeys, key), "an arena has no setting {}; its settings are {}", quote(key),
          join(kKeys));
    if (key == "max_mem") config.most_bytes = array_argument(values, count, "the list of values")[i];
  }
  out = new OrtArenaCfg(config);
}

void create_and_register(OrtEnv& env, const OrtMemoryInfo& info, const OrtArenaCfg* config) {
  expect_cpu(info);
  const bool has_limit = config && config->most_bytes > 0 && info.allocator_type == OrtArenaAllocator;
  env.set_allocator(std::make_shared<Heap>(nullptr, has_limit ? config->most_bytes : SIZE_MAX));
}

void create_and_register_for(OrtEnv& env, Text provider, const OrtMemoryInfo& info, const OrtArenaCfg* config,
                             const char* const* /*keys*/, const char* const* /*values*/, size_t /*count*/) {
  check(std::string_view(provider.text) == "CPUExecutionProvider", "there is no allocator for the provider {}",
        quote(provider.text));
  create_and_register(env, info, config);
}

void register_callers(OrtEnv& env, OrtAllocator& allocator) {
  if (const OrtMemoryInfo* info = allocator.Info ? allocator.Info(&allocator) : nullptr) expect_cpu(*info);
  env.set_allocator(std::make_shared<CallersAllocator>(allocator));
}

void unregister(OrtEnv& env, const OrtMemoryInfo& info) {
  check(is_cpu(info) && env.allocator() != nullptr, "no allocator is registered for {} memory", quote(info.name));
  env.set_allocator(nullptr);
}

void get_shared(OrtEnv& env, const OrtMemoryInfo& info, OrtAllocator*& out) {
  const std::shared_ptr<Allocator> registered = env.allocator();
  out = &default_allocator();
  if (auto* heap = dynamic_cast<Heap*>(registered.get())) out = &heap->handle();
  if (auto* callers = dynamic_cast<CallersAllocator*>(registered.get())) out = &callers->handle;
  if (!is_cpu(info)) out = libraries().shared_allocator(info);
}

void get_statistics(const OrtAllocator& allocator, OrtKeyValuePairs*& out) {
  if (allocator.version >= 23 && allocator.GetStats) return check_status(allocator.GetStats(&allocator, &out));
  out = new OrtKeyValuePairs();
}

}  // namespace

void bind_allocators(OrtApi& api) {
  ORTOLAN_BIND(GetAllocatorWithDefaultOptions, [](OrtAllocator*& out) { out = &default_allocator(); });
  ORTOLAN_BIND(CreateAllocator, [](const OrtSession& session, const OrtMemoryInfo& info, OrtAllocator*& out) {
    session.loaded();
    const Provider* owner = session.providers ? session.providers->owner_of(info) : nullptr;
    if (owner == nullptr) expect_cpu(info);
    out = owner ? owner->allocator_for(info) : session.heap->new_handle();
  });
  api.ReleaseAllocator = Heap::release_handle;
  ORTOLAN_BIND(AllocatorAlloc,
               [](OrtAllocator& allocator, size_t bytes, void*& out) { out = allocate_for_caller(allocator, bytes); });
  ORTOLAN_BIND(AllocatorFree, [](OrtAllocator& allocator, void* memory) { allocator.Free(&allocator, memory); });
  ORTOLAN_BIND(AllocatorGetInfo,
               [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) { out = allocator.Info(&allocator); });
  ORTOLAN_BIND(AllocatorGetStats, get_statistics);

  ORTOLAN_BIND(CreateArenaCfg, [](size_t most_bytes, int /*strategy*/, int /*first_chunk*/, int /*dead_bytes*/,
                                  OrtArenaCfg*& out) { out = new OrtArenaCfg{most_bytes}; });
  ORTOLAN_BIND(CreateArenaCfgV2, create_arena_config);
  api.ReleaseArenaCfg = release;

  ORTOLAN_BIND(CreateAndRegisterAllocator, create_and_register);
  ORTOLAN_BIND(CreateAndRegisterAllocatorV2, create_and_register_for);
  ORTOLAN_BIND(RegisterAllocator, register_callers);
  ORTOLAN_BIND(UnregisterAllocator, unregister);
  ORTOLAN_BIND(GetSharedAllocator, get_shared);
}

}  // namespace ortolan::engine
