#include "capi/handles.h"

namespace ortolan::engine {
namespace {

// A process has one environment, which counts its references. Both are plain, because clients release it from static
// destructors.
std::mutex env_mutex;
OrtEnv* the_env = nullptr;

void create_env(OrtLoggingFunction function, void* state, OrtLoggingLevel level, const char* log_id, OrtEnv*& out) {
  const Severity threshold = severity_from(level);
  const std::scoped_lock lock(env_mutex);
  if (the_env == nullptr) {
    const auto sink = [function, state](Severity severity, const std::string& id, const std::string& message) {
      function(state, static_cast<OrtLoggingLevel>(severity), "onnxruntime", id.c_str(), "", message.c_str());
    };
    the_env = new OrtEnv{std::make_shared<Environment>(threshold, log_id ? log_id : "",
                                                       function ? Environment::LogSink(sink) : nullptr)};
  }
  ++the_env->references;
  out = the_env;
}

void release_env(OrtEnv* env) noexcept {
  const std::scoped_lock lock(env_mutex);
  if (env != nullptr && --env->references == 0) delete std::exchange(the_env, nullptr);
}

class CallersAllocator final : public Allocator {
 public:
  explicit CallersAllocator(OrtAllocator& allocator) : allocator_(allocator) {}

  Memory allocate(size_t bytes) override { return allocate_from(allocator_, bytes); }

 private:
  OrtAllocator& allocator_;
};

void register_allocator(OrtEnv& env, OrtAllocator& allocator) {
  check(env.environment->allocator() == nullptr, "an allocator for the CPU is already registered");
  env.environment->set_allocator(std::make_shared<CallersAllocator>(allocator));
}

void unregister_allocator(OrtEnv& env, const OrtMemoryInfo& /*info*/) {
  check(env.environment->allocator() != nullptr, "no allocator for the CPU is registered");
  env.environment->set_allocator(nullptr);
}

// The list is constant, so releasing it has nothing to do.
void available_providers(char**& names, int& count) {
  static char cpu[] = "CPUExecutionProvider";
  static char* providers[] = {cpu};
  names = providers;
  count = 1;
}

}  // namespace

Severity severity_from(OrtLoggingLevel level) {
  check(level >= ORT_LOGGING_LEVEL_VERBOSE && level <= ORT_LOGGING_LEVEL_FATAL, "{} is not a logging level",
        static_cast<int>(level));
  return static_cast<Severity>(level);
}

void bind_environment(OrtApi& api) {
  ORTOLAN_BIND(CreateEnv, [](OrtLoggingLevel level, const char* log_id, OrtEnv*& out) {
    create_env(nullptr, nullptr, level, log_id, out);
  });
  ORTOLAN_BIND(CreateEnvWithCustomLogger, create_env);
  api.ReleaseEnv = release_env;
  ORTOLAN_BIND(UpdateEnvWithCustomLogLevel,
               [](OrtEnv& env, OrtLoggingLevel level) { env.environment->threshold = severity_from(level); });
  ORTOLAN_BIND(RegisterAllocator, register_allocator);
  ORTOLAN_BIND(UnregisterAllocator, unregister_allocator);
  ORTOLAN_BIND(GetAvailableProviders, available_providers);
  ORTOLAN_BIND(ReleaseAvailableProviders, [](char** /*names*/, int /*count*/) {});

  // Ortolan sends no telemetry, so there is nothing to switch or to label.
  ORTOLAN_BIND(EnableTelemetryEvents, [](const OrtEnv* /*env*/) {});
  ORTOLAN_BIND(DisableTelemetryEvents, [](const OrtEnv* /*env*/) {});
  ORTOLAN_BIND(SetLanguageProjection, [](const OrtEnv* /*env*/, OrtLanguageProjection /*language*/) {});
}

}  // namespace ortolan::engine
