#include "capi/handles.h"

namespace ortolan::engine {
namespace {

// A process has one environment, which counts its references. Both are plain, because clients release it from static
// destructors.
std::mutex env_mutex;
OrtEnv* the_env = nullptr;

void create_env(OrtLoggingFunction function, void* state, OrtLoggingLevel level, const char* log_id,
                const OrtThreadingOptions* threads, OrtEnv*& out) {
  const Severity threshold = severity_from(level);
  const std::scoped_lock lock(env_mutex);
  if (the_env == nullptr) {
    libraries();  // its release must not have to make them
    TeamOptions team = threads ? threads->team : TeamOptions();
    if (threads) team.factory = threads->hooks.factory();
    the_env = new OrtEnv({threshold, log_id ? log_id : "", sink_from(function, state)}, threads ? &team : nullptr);
  }
  ++the_env->references;
  out = the_env;
}

void release_env(OrtEnv* env) noexcept {
  const std::scoped_lock lock(env_mutex);
  if (env == nullptr || --env->references > 0) return;
  libraries().clear();
  delete std::exchange(the_env, nullptr);
}

}  // namespace

Severity severity_from(OrtLoggingLevel level) {
  check(level >= ORT_LOGGING_LEVEL_VERBOSE && level <= ORT_LOGGING_LEVEL_FATAL, "{} is not a logging level",
        static_cast<int>(level));
  return static_cast<Severity>(level);
}

Logger::Sink sink_from(OrtLoggingFunction function, void* state) {
  if (function == nullptr) return nullptr;
  return [=](Severity severity, const std::string& id, const std::string& location, const std::string& message) {
    function(state, static_cast<OrtLoggingLevel>(severity), "onnxruntime", id.c_str(), location.c_str(),
             message.c_str());
  };
}

void bind_environment(OrtApi& api) {
  ORTOLAN_BIND(CreateEnv, [](OrtLoggingLevel level, const char* log_id, OrtEnv*& out) {
    create_env(nullptr, nullptr, level, log_id, nullptr, out);
  });
  ORTOLAN_BIND(CreateEnvWithCustomLogger,
               [](OrtLoggingFunction function, void* state, OrtLoggingLevel level, const char* log_id, OrtEnv*& out) {
                 create_env(function, state, level, log_id, nullptr, out);
               });
  ORTOLAN_BIND(CreateEnvWithGlobalThreadPools,
               [](OrtLoggingLevel level, const char* log_id, const OrtThreadingOptions* threads, OrtEnv*& out) {
                 create_env(nullptr, nullptr, level, log_id, threads, out);
               });
  ORTOLAN_BIND(CreateEnvWithCustomLoggerAndGlobalThreadPools, create_env);
  ORTOLAN_BIND(CreateEnvWithOptions, [](const OrtEnvCreationOptions& options, OrtEnv*& out) {
    check(options.log_id != nullptr, "the log id must not be null");
    create_env(options.custom_logging_function, options.custom_logging_param,
               static_cast<OrtLoggingLevel>(options.logging_severity_level), options.log_id, options.threading_options,
               out);
    if (options.config_entries && out->references == 1) libraries().config = options.config_entries->entries();
  });
  api.ReleaseEnv = release_env;
  ORTOLAN_BIND(UpdateEnvWithCustomLogLevel,
               [](OrtEnv& env, OrtLoggingLevel level) { env.set_log_threshold(severity_from(level)); });

  // Ortolan sends no telemetry, so there is nothing to switch or to label.
  ORTOLAN_BIND(EnableTelemetryEvents, [](const OrtEnv* /*env*/) {});
  ORTOLAN_BIND(DisableTelemetryEvents, [](const OrtEnv* /*env*/) {});
  ORTOLAN_BIND(SetLanguageProjection, [](const OrtEnv* /*env*/, OrtLanguageProjection /*language*/) {});
}

}  // namespace ortolan::engine
