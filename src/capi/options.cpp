#include <cstring>

#include "capi/handles.h"

namespace ortolan::engine {
namespace {

void set_optimization_level(OrtSessionOptions& options, GraphOptimizationLevel level) {
  check((level >= ORT_DISABLE_ALL && level <= ORT_ENABLE_LAYOUT) || level == ORT_ENABLE_ALL,
        "{} is not an optimization level", static_cast<int>(level));
  options.optimize = level != ORT_DISABLE_ALL;
}

void add_config_entry(OrtSessionOptions& options, Text key, Text value) {
  check(*key.text != '\0', "a config key must not be empty");
  options.config[key] = value.text;
}

// With a null buffer, it only reports the size.
void get_config_entry(const OrtSessionOptions& options, Text key, char* buffer, size_t& size) {
  const auto found = options.config.find(key);
  check(found != options.config.end(), "there is no config entry {}", quote(key.text));
  const size_t room = std::exchange(size, found->second.size() + 1);
  if (buffer == nullptr) return;
  check(room >= size, "the config entry {} needs a buffer of {} bytes, but got {}", quote(key.text), size, room);
  std::memcpy(buffer, found->second.c_str(), size);
}

void has_no_effect(OrtSessionOptions& /*options*/) {}

}  // namespace

void bind_options(OrtApi& api) {
  ORTOLAN_BIND(CreateSessionOptions, [](OrtSessionOptions*& out) { out = new OrtSessionOptions(); });
  ORTOLAN_BIND(CloneSessionOptions,
               [](const OrtSessionOptions& options, OrtSessionOptions*& out) { out = new OrtSessionOptions(options); });
  api.ReleaseSessionOptions = release;
  ORTOLAN_BIND(SetIntraOpNumThreads, [](OrtSessionOptions& options, int threads) { options.threads = threads; });
  ORTOLAN_BIND(SetSessionGraphOptimizationLevel, set_optimization_level);
  ORTOLAN_BIND(SetSessionLogId, [](OrtSessionOptions& options, Text id) { options.log_id = id.text; });
  ORTOLAN_BIND(SetSessionLogSeverityLevel, [](OrtSessionOptions& options, int level) {
    options.log_threshold =
        level < 0 ? std::nullopt : std::optional(severity_from(static_cast<OrtLoggingLevel>(level)));
  });
  ORTOLAN_BIND(EnableProfiling, [](OrtSessionOptions& options, Text prefix) { options.profile_prefix = prefix.text; });
  ORTOLAN_BIND(DisableProfiling, [](OrtSessionOptions& options) { options.profile_prefix.reset(); });
  ORTOLAN_BIND(AddSessionConfigEntry, add_config_entry);
  ORTOLAN_BIND(HasSessionConfigEntry, [](const OrtSessionOptions& options, Text key, int& out) {
    out = options.config.contains(key) ? 1 : 0;
  });
  ORTOLAN_BIND(GetSessionConfigEntry, get_config_entry);

  // Hints for machinery that Ortolan does not have. No result depends on them.
  ORTOLAN_BIND(EnableMemPattern, has_no_effect);
  ORTOLAN_BIND(DisableMemPattern, has_no_effect);
  ORTOLAN_BIND(EnableCpuMemArena, has_no_effect);
  ORTOLAN_BIND(DisableCpuMemArena, has_no_effect);
  ORTOLAN_BIND(SetInterOpNumThreads, [](OrtSessionOptions& /*options*/, int /*threads*/) {});
  ORTOLAN_BIND(SetSessionExecutionMode, [](OrtSessionOptions& /*options*/, ExecutionMode /*mode*/) {});
  ORTOLAN_BIND(SetDeterministicCompute, [](OrtSessionOptions& /*options*/, bool /*always*/) {});

  ORTOLAN_BIND(CreateRunOptions, [](OrtRunOptions*& out) { out = new OrtRunOptions(); });
  api.ReleaseRunOptions = release;
  ORTOLAN_BIND(RunOptionsSetTerminate, [](OrtRunOptions& options) { options.terminate = true; });
  ORTOLAN_BIND(RunOptionsUnsetTerminate, [](OrtRunOptions& options) { options.terminate = false; });
  ORTOLAN_BIND(RunOptionsSetRunTag, [](OrtRunOptions& options, const char* tag) { options.tag = tag ? tag : ""; });
  ORTOLAN_BIND(RunOptionsGetRunTag, [](const OrtRunOptions& options, const char*& out) { out = options.tag.c_str(); });
}

}  // namespace ortolan::engine
