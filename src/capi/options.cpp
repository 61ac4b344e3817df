#include "capi/handles.h"
#include "tensor/bit_packing.h"

namespace ortolan::engine {
namespace {

void set_optimization_level(OrtSessionOptions& options, GraphOptimizationLevel level) {
  check((level >= ORT_DISABLE_ALL && level <= ORT_ENABLE_LAYOUT) || level == ORT_ENABLE_ALL,
        "{} is not an optimization level", static_cast<int>(level));
  options.optimize = level != ORT_DISABLE_ALL;
}

void set_execution_mode(OrtSessionOptions& options, ExecutionMode mode) {
  check(mode == ORT_SEQUENTIAL || mode == ORT_PARALLEL, "{} is not an execution mode", static_cast<int>(mode));
  options.execution_mode = mode;
}

void add_config_entry(OrtSessionOptions& options, Text key, Text value) {
  check(*key.text != '\0', "a config key must not be empty");
  options.config[key] = value.text;
}

void get_config_entry(const OrtSessionOptions& options, Text key, char* buffer, size_t& size) {
  check(options.config.contains(key), "there is no config entry {}", quote(key.text));
  write_text(options.entry(key), buffer, size);
}

template <DimensionOverride::By kBy>
void override_dimension(OrtSessionOptions& options, Text key, int64_t size) {
  options.dimension_overrides.push_back({kBy, key, size});
}

void check_is_new(const OrtSessionOptions& options, const std::string& name) {
  check(!options.initializers.contains(name), "the initializer {} was already given", quote(name));
}

// Sessions use the caller's memory, so that several can share it.
void add_initializer(OrtSessionOptions& options, Text name, const OrtValue& value) {
  check_is_new(options, name);
  Tensor tensor = tensor_of(value).type == ElementType::String || is_bit_packed(value.tensor.type) ? copy_in(value)
                                                                                                   : reachable(value);
  if (!tensor.owner) tensor.owner = Memory(tensor.data, [](std::byte* /*data*/) {});
  options.initializers[name] = std::move(tensor);
}

// Without an owner, a session makes its own copy.
void add_external_initializers(OrtSessionOptions& options, const char* const* names, const OrtValue* const* values,
                               size_t count) {
  std::map<std::string, Tensor> added;
  for (size_t i = 0; i < count; ++i) {
    const std::string name = text_at(array_argument(names, count, "the list of names"), i, "name");
    const OrtValue* value = array_argument(values, count, "the list of values")[i];
    check_is_new(options, name);
    check(value != nullptr && !added.contains(name), "the initializer {} is {}", quote(name),
          value ? "given twice" : "null");
    const Tensor& given = tensor_of(*value);
    added[name] = given.type == ElementType::String || is_bit_packed(given.type)
                      ? copy_in(*value)
                      : reachable(*value).view(given.shape, given.strides);
  }
  for (const auto& [name, tensor] : added) options.external_initializers.insert(name);
  options.initializers.merge(added);
}

void add_external_files(OrtSessionOptions& options, const char* const* names, char* const* buffers, const size_t* sizes,
                        size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const std::filesystem::path name = text_at(array_argument(names, count, "the list of names"), i, "name");
    const auto bytes = array_argument(array_argument(buffers, count, "the list of buffers")[i],
                                      array_argument(sizes, count, "the list of sizes")[i], "a buffer");
    check(options.external_files.try_emplace(name.lexically_normal(), bytes.data(), bytes.size()).second,
          "the file {} was already given", quote(name.native()));
  }
}

void has_no_effect(OrtSessionOptions& /*options*/) {}

}  // namespace

void bind_options(OrtApi& api) {
  ORTOLAN_BIND(CreateSessionOptions, [](OrtSessionOptions*& out) { out = new OrtSessionOptions(); });
  ORTOLAN_BIND(CloneSessionOptions,
               [](const OrtSessionOptions& options, OrtSessionOptions*& out) { out = new OrtSessionOptions(options); });
  api.ReleaseSessionOptions = release;
  ORTOLAN_BIND(SetSessionGraphOptimizationLevel, set_optimization_level);
  ORTOLAN_BIND(SetOptimizedModelFilePath, [](OrtSessionOptions& options, Text path) {
    options.saved_model_path = *path.text ? std::optional<std::string>(path.text) : std::nullopt;
  });
  ORTOLAN_BIND(SessionOptionsSetLoadCancellationFlag,
               [](OrtSessionOptions& options, bool cancels) { *options.cancel_load = cancels; });

  ORTOLAN_BIND(SetSessionLogId, [](OrtSessionOptions& options, Text id) { options.log_id = id.text; });
  ORTOLAN_BIND(SetSessionLogSeverityLevel, [](OrtSessionOptions& options, int level) {
    options.log_threshold =
        level < 0 ? std::nullopt : std::optional(severity_from(static_cast<OrtLoggingLevel>(level)));
  });
  ORTOLAN_BIND(SetUserLoggingFunction, [](OrtSessionOptions& options, OrtLoggingFunction function, void* state) {
    options.log_sink = sink_from(function, state);
  });
  ORTOLAN_BIND(EnableProfiling, [](OrtSessionOptions& options, Text prefix) { options.profile_prefix = prefix.text; });
  ORTOLAN_BIND(DisableProfiling, [](OrtSessionOptions& options) { options.profile_prefix.reset(); });

  ORTOLAN_BIND(AddSessionConfigEntry, add_config_entry);
  ORTOLAN_BIND(HasSessionConfigEntry, [](const OrtSessionOptions& options, Text key, int& out) {
    out = options.config.contains(key) ? 1 : 0;
  });
  ORTOLAN_BIND(GetSessionConfigEntry, get_config_entry);
  ORTOLAN_BIND(GetSessionOptionsConfigEntries, [](const OrtSessionOptions& options, OrtKeyValuePairs*& out) {
    out = new OrtKeyValuePairs(options.config);
  });

  ORTOLAN_BIND(AddFreeDimensionOverride, override_dimension<DimensionOverride::kDenotation>);
  ORTOLAN_BIND(AddFreeDimensionOverrideByName, override_dimension<DimensionOverride::kName>);
  ORTOLAN_BIND(AddInitializer, add_initializer);
  ORTOLAN_BIND(AddExternalInitializers, add_external_initializers);
  ORTOLAN_BIND(AddExternalInitializersFromFilesInMemory, add_external_files);

  // Hints for machinery that Ortolan does not have. No result depends on them.
  ORTOLAN_BIND(EnableMemPattern, [](OrtSessionOptions& options) { options.has_memory_pattern = true; });
  ORTOLAN_BIND(DisableMemPattern, [](OrtSessionOptions& options) { options.has_memory_pattern = false; });
  ORTOLAN_BIND(GetMemPatternEnabled,
               [](const OrtSessionOptions& options, int& out) { out = options.has_memory_pattern; });
  ORTOLAN_BIND(SetSessionExecutionMode, set_execution_mode);
  ORTOLAN_BIND(GetSessionExecutionMode,
               [](const OrtSessionOptions& options, ExecutionMode& out) { out = options.execution_mode; });
  ORTOLAN_BIND(EnableCpuMemArena, has_no_effect);
  ORTOLAN_BIND(DisableCpuMemArena, has_no_effect);
  ORTOLAN_BIND(SetSessionLogVerbosityLevel, [](OrtSessionOptions& /*options*/, int /*level*/) {});
  ORTOLAN_BIND(SetDeterministicCompute, [](OrtSessionOptions& /*options*/, bool /*always*/) {});
}

}  // namespace ortolan::engine
