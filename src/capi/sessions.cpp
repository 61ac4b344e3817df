#include "capi/handles.h"

using namespace ortolan::engine;

void OrtSession::load(const Environment& env, const OrtSessionOptions* options,
                      const OrtPrepackedWeightsContainer* shared, const std::string& path,
                      FunctionRef<Model(const ReadOptions&)> read) {
  OrtSessionOptions chosen = options ? *options : OrtSessionOptions();
  chosen.thread_factory = chosen.thread_hooks.factory();
  if (shared) chosen.shared_weights = shared->weights;
  heap = std::make_shared<Heap>(env.allocator_for(chosen));
  const auto host = [&] { return KernelHost{api_base().GetApi, env.logger_for(chosen), chosen.config, heap}; };
  if (!chosen.domains.empty())
    chosen.custom_operators = custom_operators(chosen.domains, std::make_shared<const KernelHost>(host()));
  const std::shared_ptr<MemoryBudget> budget = chosen.memory_budget();
  const Bounds::Scope scope({budget.get()});
  Model model;
  ModelSource source = {model, path, {}};
  ReadOptions how = chosen.read_options();
  if (!chosen.providers.empty() || chosen.policy || chosen.select_devices) {
    how.wants_inner_values = true;
    how.external.places = &source.external_places;
  }
  model = read(how);
  try {
    select_providers(chosen, model.metadata);
    share_out(model, source, chosen, host());
    if (chosen.write_context) return;
    auto session = std::make_unique<Session>(env, std::move(model), std::move(chosen));
    for (size_t i = 0; providers && i < providers->all.size(); ++i) {
      providers->all[i]->call(27, &OrtEp::OnSessionInitializationEnd);
      if (const auto start = session->profiling_start()) providers->all[i]->start_profiling(*start);
    }
    background.emplace(session->team().options().factory);
    session_ = std::move(session);
  } catch (const Error& error) {
    throw error.within("cannot load " + (path.empty() ? "the model" : quote(path)));
  }
}

// Lets the plugins take their shares.
void OrtSession::share_out(Model& model, const ModelSource& source, OrtSessionOptions& options,
                           const KernelHost& host) {
  auto write = options.write_context;
  if (!write && options.flag("ep.context_enable")) {
    write = [&](const Model& compiled, size_t parts) {
      if (parts > 0) write_model(compiled, context_path(options, source.path), context_write_options(options));
    };
  }
  Assignment found;
  if (!options.providers.empty()) {
    save_model(apply_overrides(model, options), options);
    options.saved_model_path.reset();
    providers = std::make_shared<SessionProviders>(options.providers, options, host);
    providers->partition(model, source, options.custom_operators, found, write);
    options.more_events = [all = providers->all] {
      std::string events;
      for (const auto& provider : all) events += provider->end_profiling();
      return events;
    };
  } else if (write) {
    write(apply_overrides(model, options), 0);
  }
  const bool forbids_cpu = options.flag("session.disable_cpu_ep_fallback");
  if (!forbids_cpu && !options.flag("session.record_ep_graph_assignment_info")) return;
  const size_t taken = found.parts.size();
  found.add_rest(model.graph);
  check(!forbids_cpu || (providers && found.parts.size() == taken), ErrorCode::Failed,
        "session.disable_cpu_ep_fallback is set, but only the CPU can run {} of its nodes", found.parts.size() - taken);
  assignment = std::move(found);
}

const Signature& OrtSession::signature() const { return session_ ? *session_ : *draft->signature; }

Session& OrtSession::loaded() const {
  check(session_ != nullptr, ErrorCode::Failed, "the session must first go through FinalizeModelEditorSession");
  return *session_;
}

namespace ortolan::engine {
namespace {

void create_session(const OrtEnv& env, Text path, const OrtSessionOptions* options,
                    OrtPrepackedWeightsContainer* shared, OrtSession*& out) {
  auto session = std::make_unique<OrtSession>();
  session->load(env, options, shared, path, [&](const ReadOptions& read) { return read_model_file(path, read); });
  out = session.release();
}

void create_session_from_array(const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options,
                               OrtPrepackedWeightsContainer* shared, OrtSession*& out) {
  check(data != nullptr && size > 0, "cannot load the model: it is empty");
  const std::string_view bytes(static_cast<const char*>(data), size);
  auto session = std::make_unique<OrtSession>();
  session->load(env, options, shared, {}, [&](const ReadOptions& read) { return read_model_bytes(bytes, read); });
  out = session.release();
}

using Side = const std::vector<ValueInfo>& (Signature::*)() const;

template <Side kSide>
const ValueInfo& value_at(const OrtSession& session, size_t index) {
  const std::vector<ValueInfo>& values = (session.signature().*kSide)();
  check(index < values.size(), ErrorCode::Failed, "the index {} is out of range for {} values", index, values.size());
  return values[index];
}

template <Side kSide>
void get_count(const OrtSession& session, size_t& out) {
  out = (session.signature().*kSide)().size();
}

template <Side kSide>
void get_name(const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
  out = copy_for_caller(allocator, value_at<kSide>(session, index).name);
}

template <Side kSide>
void get_type_info(const OrtSession& session, size_t index, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(info_of(value_at<kSide>(session, index)));
}

template <std::string Metadata::* kField>
void get_text(const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
  out = copy_for_caller(allocator, metadata.*kField);
}

void look_up_custom(const OrtModelMetadata& metadata, OrtAllocator& allocator, Text key, char*& out) {
  const auto found = metadata.custom.find(key);
  out = found == metadata.custom.end() ? nullptr : copy_for_caller(allocator, found->second);
}

void custom_keys(const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys, int64_t& count) {
  const auto names = metadata.custom | std::views::keys;
  keys = copies_for_caller(allocator, {names.begin(), names.end()});
  count = std::ssize(names);
}

void profiling_start(const OrtSession& session, uint64_t& out) {
  const auto start = session.loaded().profiling_start();
  out = start ? std::chrono::nanoseconds(start->time_since_epoch()).count() : 0;
}

}  // namespace

void bind_sessions(OrtApi& api) {
  ORTOLAN_BIND(CreateSession, [](const OrtEnv& env, Text path, const OrtSessionOptions* options, OrtSession*& out) {
    create_session(env, path, options, nullptr, out);
  });
  ORTOLAN_BIND(CreateSessionFromArray,
               [](const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options,
                  OrtSession*& out) { create_session_from_array(env, data, size, options, nullptr, out); });
  ORTOLAN_BIND(CreateSessionWithPrepackedWeightsContainer, create_session);
  ORTOLAN_BIND(CreateSessionFromArrayWithPrepackedWeightsContainer, create_session_from_array);
  api.ReleaseSession = release;
  ORTOLAN_BIND(CreatePrepackedWeightsContainer,
               [](OrtPrepackedWeightsContainer*& out) { out = new OrtPrepackedWeightsContainer(); });
  api.ReleasePrepackedWeightsContainer = release;

  ORTOLAN_BIND(SessionGetProfilingStartTimeNs, profiling_start);
  ORTOLAN_BIND(SessionGetInputCount, get_count<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetOutputCount, get_count<&Signature::outputs>);
  ORTOLAN_BIND(SessionGetInputName, get_name<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetOutputName, get_name<&Signature::outputs>);
  ORTOLAN_BIND(SessionGetInputTypeInfo, get_type_info<&Signature::inputs>);
  ORTOLAN_BIND(SessionGetOutputTypeInfo, get_type_info<&Signature::outputs>);
  ORTOLAN_BIND(SessionGetOverridableInitializerCount, get_count<&Signature::overridable_initializers>);
  ORTOLAN_BIND(SessionGetOverridableInitializerName, get_name<&Signature::overridable_initializers>);
  ORTOLAN_BIND(SessionGetOverridableInitializerTypeInfo, get_type_info<&Signature::overridable_initializers>);
  ORTOLAN_BIND(SessionEndProfiling, [](OrtSession& session, OrtAllocator& allocator, char*& out) {
    out = copy_for_caller(allocator, session.loaded().end_profiling());
  });

  ORTOLAN_BIND(SessionGetModelMetadata, [](const OrtSession& session, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{session.signature().metadata()};
  });
  api.ReleaseModelMetadata = release;
  ORTOLAN_BIND(ModelMetadataGetProducerName, get_text<&Metadata::producer>);
  ORTOLAN_BIND(ModelMetadataGetGraphName, get_text<&Metadata::graph_name>);
  ORTOLAN_BIND(ModelMetadataGetDomain, get_text<&Metadata::domain>);
  ORTOLAN_BIND(ModelMetadataGetDescription, get_text<&Metadata::description>);
  ORTOLAN_BIND(ModelMetadataGetGraphDescription, get_text<&Metadata::graph_description>);
  ORTOLAN_BIND(ModelMetadataGetVersion, [](const OrtModelMetadata& metadata, int64_t& out) { out = metadata.version; });
  ORTOLAN_BIND(ModelMetadataLookupCustomMetadataMap, look_up_custom);
  ORTOLAN_BIND(ModelMetadataGetCustomMetadataMapKeys, custom_keys);
}

}  // namespace ortolan::engine
