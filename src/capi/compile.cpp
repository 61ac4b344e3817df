#include "capi/handles.h"

struct OrtModelCompilationOptions {
  OrtSessionOptions session;
  std::function<ortolan::engine::Model(const ortolan::engine::ReadOptions&)> read = {};
  std::string input_path = {};
  // Without this, the model goes to the file that the session's options name.
  std::function<void(std::string_view)> deliver = {};
  OrtGetInitializerLocationFunc locate = nullptr;
  void* locate_state = nullptr;
  uint32_t flags = 0;
};

namespace ortolan::engine {
namespace {

using Options = OrtModelCompilationOptions;

std::optional<ExternalPlace> place_of(const Options& options, const std::string& name, const Tensor& tensor) {
  const OrtValue value = {copy_out(tensor)};
  OrtExternalInitializerInfo* made = nullptr;
  check_status(options.locate(options.locate_state, name.c_str(), &value, nullptr, &made));
  const std::unique_ptr<OrtExternalInitializerInfo> place(made);
  return place ? std::optional<ExternalPlace>(*place) : std::nullopt;
}

void compile(const OrtEnv& env, const Options& options) {
  check(options.read != nullptr, "the input model has not been set");
  OrtSessionOptions session = options.session;
  session.config["ep.context_enable"] = session.config["session.compile_only"] = "1";
  session.write_context = [&](const Model& model, size_t compiled) {
    check(compiled > 0 || (options.flags & OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED) == 0, ErrorCode::Failed,
          "no provider has compiled any of its nodes");
    WriteOptions how = context_write_options(session);
    if (options.locate)
      how.locate = [&](const std::string& name, const Tensor& tensor) { return place_of(options, name, tensor); };
    if (options.deliver) return options.deliver(model_bytes(model, session.entry("ep.context_file_path"), how));
    const std::string path = context_path(session, options.input_path);
    check((options.flags & OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS) == 0 || !std::filesystem::exists(path),
          ErrorCode::Failed, "the file {} exists already", quote(path));
    write_model(model, path, how);
  };
  OrtSession().load(env, &session, nullptr, options.input_path, options.read);
}

void set_input_bytes(Options& options, const void* data, size_t size) {
  check(data != nullptr && size > 0, "the input model is empty");
  options.read = [=](const ReadOptions& read) {
    return read_model_bytes({static_cast<const char*>(data), size}, read);
  };
  options.input_path.clear();
}

void set_output_buffer(Options& options, OrtAllocator& allocator, void*& buffer, size_t& size) {
  options.deliver = [&](std::string_view bytes) {
    buffer = allocate_for_caller(allocator, size = bytes.size());
    std::ranges::copy(bytes, static_cast<char*>(buffer));
  };
}

void compatibility_of(const Model& model, Text provider, OrtAllocator& allocator, char*& out) {
  const auto found = model.metadata.custom.find(format("ep_compatibility_info.{}", provider.text));
  out = found == model.metadata.custom.end() ? nullptr : copy_for_caller(allocator, found->second);
}

void judge_compatibility(const OrtEpDevice* const* devices, size_t count, Text info,
                         OrtCompiledModelCompatibility& out) {
  const ProviderChoice choice = choice_of(array_argument(devices, count, "the list of devices"));
  std::vector<const OrtHardwareDevice*> hardware;
  std::ranges::transform(choice, std::back_inserter(hardware),
                         [](const DevicePtr& device) { return device->hardware; });
  out = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
  OrtEpFactory* factory = choice[0]->factory ? choice[0]->factory->handle.get() : nullptr;
  if (const auto judge = factory ? since(23, *factory, &OrtEpFactory::ValidateCompiledModelCompatibilityInfo) : nullptr)
    check_status(judge(factory, hardware.data(), count, info.text, &out));
}

}  // namespace

std::string context_path(const SessionOptions& options, const std::string& model_path) {
  if (const std::string given = options.entry("ep.context_file_path"); !given.empty()) return given;
  check(!model_path.empty(), "a model that is not from a file needs a path for its compiled form");
  return std::filesystem::path(model_path).replace_extension().string() + "_ctx.onnx";
}

WriteOptions context_write_options(const SessionOptions& options) {
  return {options.entry("ep.context_model_external_initializers_file_name"),
          options.count("ortolan.context_least_external_bytes", 0)};
}

void bind_compatibility(OrtApi& api) {
  ORTOLAN_BIND(GetModelCompatibilityForEpDevices, judge_compatibility);
  ORTOLAN_BIND(GetCompatibilityInfoFromModel, [](Text path, Text provider, OrtAllocator& allocator, char*& out) {
    compatibility_of(read_model_file(path, {.wants_only_metadata = true}), provider, allocator, out);
  });
  ORTOLAN_BIND(GetCompatibilityInfoFromModelBytes, [](const void* data, size_t size, Text provider,
                                                      OrtAllocator& allocator, char*& out) {
    compatibility_of(read_model_bytes({array_argument(static_cast<const char*>(data), size, "the model").data(), size},
                                      {.wants_only_metadata = true}),
                     provider, allocator, out);
  });
  ORTOLAN_BIND(SessionOptionsSetWeightlessSourceModelBuffer,
               [](OrtSessionOptions& options, const void* data, size_t size) {
                 options.weightless_source = array_argument(static_cast<const std::byte*>(data), size, "the model");
               });
}

void bind_compile(OrtCompileApi& api) {
  ORTOLAN_BIND(
      CreateModelCompilationOptionsFromSessionOptions,
      [](const OrtEnv& /*env*/, const OrtSessionOptions& session, Options*& out) { out = new Options{session}; });
  api.ReleaseModelCompilationOptions = release;
  ORTOLAN_BIND(CompileModel, compile);
  ORTOLAN_BIND(ModelCompilationOptions_SetInputModelPath, [](Options& options, Text path) {
    options.input_path = path;
    options.read = [file = options.input_path](const ReadOptions& read) { return read_model_file(file, read); };
  });
  ORTOLAN_BIND(ModelCompilationOptions_SetInputModelFromBuffer, set_input_bytes);
  ORTOLAN_BIND(ModelCompilationOptions_SetInputModel, [](Options& options, const OrtModel& model) {
    options.read = [&model](const ReadOptions& /*read*/) { return edited_model(model); };
    options.input_path.clear();
  });
  ORTOLAN_BIND(ModelCompilationOptions_SetOutputModelPath, [](Options& options, Text path) {
    options.session.config["ep.context_file_path"] = path;
    options.deliver = nullptr;
  });
  ORTOLAN_BIND(ModelCompilationOptions_SetOutputModelBuffer, set_output_buffer);
  ORTOLAN_BIND(
      ModelCompilationOptions_SetOutputModelWriteFunc, [](Options& options, OrtWriteBufferFunc write, void* state) {
        check(write != nullptr, "the function must not be null");
        options.deliver = [=](std::string_view bytes) { check_status(write(state, bytes.data(), bytes.size())); };
      });
  ORTOLAN_BIND(ModelCompilationOptions_SetOutputModelExternalInitializersFile,
               [](Options& options, Text file, size_t least_bytes) {
                 options.session.config["ep.context_model_external_initializers_file_name"] = file;
                 options.session.config["ortolan.context_least_external_bytes"] = to_text(least_bytes);
               });
  ORTOLAN_BIND(ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc,
               [](Options& options, OrtGetInitializerLocationFunc locate, void* state) {
                 std::tie(options.locate, options.locate_state) = std::pair(locate, state);
               });
  ORTOLAN_BIND(ModelCompilationOptions_SetEpContextBinaryInformation, [](Options& options, Text folder, Text name) {
    options.session.config["ep.context_file_path"] = std::filesystem::path(folder.text) / name.text;
  });
  ORTOLAN_BIND(ModelCompilationOptions_SetEpContextEmbedMode, [](Options& options, bool embeds) {
    options.session.config["ep.context_embed_mode"] = embeds ? "1" : "0";
  });
  ORTOLAN_BIND(ModelCompilationOptions_SetWeightlessEnabled, [](Options& options, bool is_on) {
    options.session.config["ep.enable_weightless"] = is_on ? "1" : "0";
  });
  ORTOLAN_BIND(ModelCompilationOptions_SetFlags, [](Options& options, uint32_t flags) { options.flags = flags; });
  // Providers always see the model as it was written.
  ORTOLAN_BIND(ModelCompilationOptions_SetGraphOptimizationLevel,
               [](Options& /*options*/, GraphOptimizationLevel /*level*/) {});
}

}  // namespace ortolan::engine
