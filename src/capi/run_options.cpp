#include "capi/handles.h"
#include "onnx/ort_format.h"

namespace ortolan::engine {
namespace {

OrtLoraAdapter* adapter_from(std::string_view bytes, const std::string& what) try {
  return new OrtLoraAdapter{std::make_shared<const std::vector<Initializer>>(read_adapter(bytes))};
} catch (const Error& error) {
  throw error.within("cannot load " + what);
}

void create_adapter(Text path, OrtAllocator* /*device*/, OrtLoraAdapter*& out) {
  std::error_code error;
  check(std::filesystem::exists(path.text, error), "there is no file {}", quote(path.text));
  out = adapter_from(map_file(path).text(), quote(path.text));
}

void create_adapter_from_array(const void* data, size_t size, OrtAllocator* /*device*/, OrtLoraAdapter*& out) {
  out = adapter_from({array_argument(static_cast<const char*>(data), size, "the adapter's data").data(), size},
                     "the adapter");
}

}  // namespace

void bind_run_options(OrtApi& api) {
  ORTOLAN_BIND(CreateRunOptions, [](OrtRunOptions*& out) { out = new OrtRunOptions(); });
  api.ReleaseRunOptions = release;
  ORTOLAN_BIND(RunOptionsSetTerminate, [](OrtRunOptions& options) { options.terminate = true; });
  ORTOLAN_BIND(RunOptionsUnsetTerminate, [](OrtRunOptions& options) { options.terminate = false; });
  ORTOLAN_BIND(RunOptionsSetRunTag, [](OrtRunOptions& options, const char* tag) { options.tag = tag ? tag : ""; });
  ORTOLAN_BIND(RunOptionsGetRunTag, [](const OrtRunOptions& options, const char*& out) { out = options.tag.c_str(); });
  ORTOLAN_BIND(RunOptionsSetRunLogSeverityLevel, [](OrtRunOptions& options, int level) { options.severity = level; });
  ORTOLAN_BIND(RunOptionsGetRunLogSeverityLevel,
               [](const OrtRunOptions& options, int& out) { out = options.severity; });
  ORTOLAN_BIND(RunOptionsSetRunLogVerbosityLevel, [](OrtRunOptions& options, int level) { options.verbosity = level; });
  ORTOLAN_BIND(RunOptionsGetRunLogVerbosityLevel,
               [](const OrtRunOptions& options, int& out) { out = options.verbosity; });
  ORTOLAN_BIND(RunOptionsEnableProfiling,
               [](OrtRunOptions& options, const char* prefix) { options.profile_prefix = prefix ? prefix : ""; });
  ORTOLAN_BIND(RunOptionsDisableProfiling, [](OrtRunOptions& options) { options.profile_prefix.reset(); });
  ORTOLAN_BIND(AddRunConfigEntry, [](OrtRunOptions& options, Text key, Text value) {
    check(*key.text != '\0', "a config key must not be empty");
    options.config[key] = value.text;
  });
  api.GetRunConfigEntry = [](const OrtRunOptions* options, const char* key) {
    const auto found = std::ranges::find_if(options->config, [&](const auto& entry) { return entry.first == key; });
    return found == options->config.end() ? nullptr : found->second.c_str();
  };

  ORTOLAN_BIND(CreateLoraAdapter, create_adapter);
  ORTOLAN_BIND(CreateLoraAdapterFromArray, create_adapter_from_array);
  api.ReleaseLoraAdapter = release;
  ORTOLAN_BIND(RunOptionsAddActiveLoraAdapter,
               [](OrtRunOptions& options, const OrtLoraAdapter& adapter) { options.adapters.push_back(adapter); });
}

}  // namespace ortolan::engine
