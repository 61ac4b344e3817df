#pragma once

#include <list>

#include "environment.hpp"
#include "options.hpp"
#include "ports.hpp"

namespace ortolan {

struct Metadata {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<int64_t> version;
  std::map<std::string, std::string> custom;
};

namespace detail {

inline Metadata metadata_of(const Api& api, const OrtSession* session) {
  const Owner<OrtModelMetadata> owner(api.get<OrtModelMetadata*>(&OrtApi::SessionGetModelMetadata, session),
                                      api->ReleaseModelMetadata);
  const OrtModelMetadata* all = owner.get();
  const auto version = api.get<int64_t>(&OrtApi::ModelMetadataGetVersion, all);
  Metadata found = {api.text(&OrtApi::ModelMetadataGetProducerName, all),
                    api.text(&OrtApi::ModelMetadataGetDomain, all),
                    api.text(&OrtApi::ModelMetadataGetDescription, all),
                    api.text(&OrtApi::ModelMetadataGetGraphName, all),
                    api.text(&OrtApi::ModelMetadataGetGraphDescription, all),
                    version == INT64_MAX ? std::nullopt : std::optional(version),
                    {}};
  char** list = nullptr;
  const auto count = static_cast<size_t>(
      api.get<int64_t>(&OrtApi::ModelMetadataGetCustomMetadataMapKeys, all, api.allocator(), &list));
  const auto free_list = [&](char** keys) {
    for (char* key : std::span(keys, count)) api.owned(key);
    api.owned(keys);
  };
  const std::unique_ptr<char*, decltype(free_list)> keys(list, free_list);
  for (const char* key : std::span(list, count)) {
    const auto value =
        api.owned(api.get<char*>(&OrtApi::ModelMetadataLookupCustomMetadataMap, all, api.allocator(), key));
    if (value) found.custom[key] = value.get();
  }
  return found;
}

// A session of the C ABI, with all that must outlive it.
class Session {
 public:
  // `create` calls the slot, given the options and the place for the result.
  template <std::invocable<const OrtSessionOptions*, OrtSession**> Create>
  Session(const Environment& environment, const ModelOptions& options, const Create& create)
      : api(environment.api()),
        environment_(environment),
        log_(options.log ? options.log : environment.log()),
        handle_(nullptr, api->ReleaseSession) {
    const Owner<OrtSessionOptions> settings(api.get<OrtSessionOptions*>(&OrtApi::CreateSessionOptions),
                                            api->ReleaseSessionOptions);
    configure(settings.get(), options);
    const std::stop_callback on_stop(
        options.stop, [&] { api->ReleaseStatus(api->SessionOptionsSetLoadCancellationFlag(settings.get(), true)); });
    OrtSession* session = nullptr;
    check_unless_stopped(api, create(settings.get(), &session), options.stop);
    handle_.reset(session);
    inputs = describe("input", &OrtApi::SessionGetInputCount, &OrtApi::SessionGetInputName,
                      &OrtApi::SessionGetInputTypeInfo);
    outputs = describe("output", &OrtApi::SessionGetOutputCount, &OrtApi::SessionGetOutputName,
                       &OrtApi::SessionGetOutputTypeInfo);
  }

  OrtSession* raw() const { return handle_.get(); }

  const Api api;
  std::shared_ptr<const Ports> inputs;
  std::shared_ptr<const Ports> outputs;

 private:
  void configure(OrtSessionOptions* settings, const ModelOptions& options) {
    if (options.threads < 0)
      throw Error("the number of threads must not be negative, but is " + std::to_string(options.threads));
    api.check(api->SetIntraOpNumThreads(settings, options.threads));
    api.check(api->SetSessionGraphOptimizationLevel(settings, options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL));
    if (!options.profile_prefix.empty())
      api.check(api->EnableProfiling(settings, c_string(options.profile_prefix, "the profile prefix")));
    for (const auto& [key, value] : options.config)
      api.check(
          api->AddSessionConfigEntry(settings, c_string(key, "the config key"), c_string(value, "the config value")));
    if (options.memory_limit)
      api.check(api->AddSessionConfigEntry(settings, "ortolan.memory_limit_bytes",
                                           std::to_string(std::min<size_t>(*options.memory_limit, INT64_MAX)).c_str()));
    for (const auto& [name, size] : options.dimensions)
      api.check(api->AddFreeDimensionOverrideByName(settings, c_string(name, "the dimension"), size));
    for (const CustomOperator& op : options.operators)
      api.check(api->AddCustomOpDomain(settings, operators_.emplace_back(op, api).domain()));
    for (const std::filesystem::path& path : options.operator_libraries)
      api.check(api->RegisterCustomOpsLibrary_V2(settings, c_string(path.native(), "the path")));
    for (const ProviderOptions& provider : options.providers) {
      std::vector<const OrtEpDevice*> devices;
      std::ranges::transform(provider.devices, std::back_inserter(devices), &Device::raw);
      append_provider(api, settings, environment_.raw(), devices, provider.options);
    }
    if (options.log_level) api.check(api->SetSessionLogSeverityLevel(settings, *options.log_level));
    const auto forward = [](void* log, OrtLoggingLevel level, const char* /*category*/, const char* id,
                            const char* /*location*/,
                            const char* message) noexcept { (*static_cast<LogFunction*>(log))({level, id, message}); };
    if (log_) api.check(api->SetUserLoggingFunction(settings, forward, &log_));
  }

  std::shared_ptr<const Ports> describe(const char* side, auto count, auto name, auto type_info) const {
    std::vector<Port> ports(api.get<size_t>(count, raw()));
    for (size_t i = 0; i < ports.size(); ++i) {
      ports[i].name = api.text(name, raw(), i);
      const Owner<OrtTypeInfo> type(api.get<OrtTypeInfo*>(type_info, raw(), i), api->ReleaseTypeInfo);
      ports[i].kind = static_cast<Kind>(api.get<ONNXType>(&OrtApi::GetOnnxTypeFromTypeInfo, type.get()));
      if (const auto* info = api.get<const OrtTensorTypeAndShapeInfo*>(&OrtApi::CastTypeInfoToTensorInfo, type.get()))
        describe_tensor(*info, ports[i]);
    }
    return std::make_shared<const Ports>(std::move(ports), side);
  }

  void describe_tensor(const OrtTensorTypeAndShapeInfo& info, Port& port) const {
    port.type = static_cast<Type>(api.get<ONNXTensorElementDataType>(&OrtApi::GetTensorElementType, &info));
    Shape sizes(api.get<size_t>(&OrtApi::GetDimensionsCount, &info));
    std::vector<const char*> names(sizes.size());
    api.check(api->GetDimensions(&info, sizes.data(), sizes.size()));
    api.check(api->GetSymbolicDimensions(&info, names.data(), names.size()));
    // Before version 24, a scalar cannot be told from an open rank.
    if (sizes.empty() && (api.version() < 24 || !api->TensorTypeAndShape_HasShape(&info))) return;
    std::vector<Dimension>& shape = port.shape.emplace();
    for (size_t axis = 0; axis < sizes.size(); ++axis) shape.push_back({sizes[axis], names[axis]});
  }

  Environment environment_;
  LogFunction log_;
  std::list<RegisteredOperator> operators_;
  Owner<OrtSession> handle_;
};

}  // namespace detail
}  // namespace ortolan
