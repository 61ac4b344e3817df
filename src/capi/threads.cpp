#include "capi/handles.h"

ortolan::engine::ThreadFactory ThreadHooks::factory() const {
  ortolan::engine::ThreadFactory made;
  if (create) made.start = [*this](void (*body)(void*), void* argument) { return create(state, body, argument); };
  if (join) made.join = [*this](const void* thread) { join(static_cast<OrtCustomThreadHandle>(thread)); };
  return made;
}

namespace ortolan::engine {

void bind_threads(OrtApi& api) {
  ORTOLAN_BIND(SetIntraOpNumThreads, [](OrtSessionOptions& options, int threads) { options.threads = threads; });
  ORTOLAN_BIND(DisablePerSessionThreads, [](OrtSessionOptions& options) { options.has_own_threads = false; });
  ORTOLAN_BIND(SessionOptionsSetCustomCreateThreadFn, [](OrtSessionOptions& options, OrtCustomCreateThreadFn create) {
    options.thread_hooks.create = create;
  });
  ORTOLAN_BIND(SessionOptionsSetCustomJoinThreadFn,
               [](OrtSessionOptions& options, OrtCustomJoinThreadFn join) { options.thread_hooks.join = join; });
  ORTOLAN_BIND(SessionOptionsSetCustomThreadCreationOptions,
               [](OrtSessionOptions& options, void* state) { options.thread_hooks.state = state; });

  ORTOLAN_BIND(CreateThreadingOptions, [](OrtThreadingOptions*& out) { out = new OrtThreadingOptions(); });
  api.ReleaseThreadingOptions = release;
  ORTOLAN_BIND(SetGlobalIntraOpNumThreads,
               [](OrtThreadingOptions& options, int threads) { options.team.threads = threads; });
  ORTOLAN_BIND(SetGlobalSpinControl, [](OrtThreadingOptions& options, int spins) {
    check(spins == 0 || spins == 1, "the spin control must be 0 or 1, but is {}", spins);
    options.team.spin = TeamOptions().spin * spins;
  });
  ORTOLAN_BIND(SetGlobalDenormalAsZero,
               [](OrtThreadingOptions& options) { options.team.denormals = FloatMode::kFlush; });
  ORTOLAN_BIND(SetGlobalIntraOpThreadAffinity,
               [](OrtThreadingOptions& options, Text text) { options.team.affinities = parse_affinities(text.text); });
  ORTOLAN_BIND(SetGlobalCustomCreateThreadFn,
               [](OrtThreadingOptions& options, OrtCustomCreateThreadFn create) { options.hooks.create = create; });
  ORTOLAN_BIND(SetGlobalCustomJoinThreadFn,
               [](OrtThreadingOptions& options, OrtCustomJoinThreadFn join) { options.hooks.join = join; });
  ORTOLAN_BIND(SetGlobalCustomThreadCreationOptions,
               [](OrtThreadingOptions& options, void* state) { options.hooks.state = state; });

  // Steps run one after another, each on all threads.
  ORTOLAN_BIND(SetInterOpNumThreads, [](OrtSessionOptions& /*options*/, int /*threads*/) {});
  ORTOLAN_BIND(SetGlobalInterOpNumThreads, [](OrtThreadingOptions& /*options*/, int /*threads*/) {});
}

}  // namespace ortolan::engine
