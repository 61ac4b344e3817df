#include <cstdio>

#include "capi/handles.h"
#include "capi/later_slots.h"

namespace ortolan::engine {
namespace {

[[gnu::cold, gnu::noinline]] OrtStatus* not_built(const char* slot) noexcept {
  char message[160];
  std::snprintf(message, sizeof message, "%s is not implemented in Ortolan", slot);
  return make_status(ORT_NOT_IMPLEMENTED, message);
}

// A slot without a status to return does nothing and gives zero. Such slots only take handles that nothing can create.
template <class Result>
Result unbuilt([[maybe_unused]] const char* slot) noexcept {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    return not_built(slot);
  } else {
    return Result();
  }
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ORTOLAN_SLOT(result, name, parameters) [] parameters -> result { return unbuilt<result>(#name); },

constexpr OrtApi kUnbuiltApi = {
#define ORTOLAN_TABLE_OrtApi
#include <ortolan/abi_slots.def>
#undef ORTOLAN_TABLE_OrtApi
};

constexpr uint32_t kNewestVersion = 32;

template <class Table, class Later>
struct Extended {
  Table table;
  Later later = {};
};

template <class Table>
Table filled(std::initializer_list<void (*)(Table&)> binders) {
  Table api = {};
  for (const auto bind : binders) bind(api);
  return api;
}

const OrtModelEditorApi* model_editor_api() {
  static const auto table = filled<OrtModelEditorApi>({bind_type_editor, bind_model_editor});
  return &table;
}

const OrtCompileApi* compile_api() {
  static const Extended<OrtCompileApi, LaterCompileSlots> api = {filled<OrtCompileApi>({bind_compile})};
  return &api.table;
}

const OrtInteropApi* interop_api() {
  static const auto table = filled<OrtInteropApi>({bind_interop});
  return &table;
}

const OrtEpApi* plugin_api() {
  static const Extended<OrtEpApi, LaterPluginSlots> api = {
      filled<OrtEpApi>({bind_plugin_devices, bind_plugin_kernels})};
  return &api.table;
}

Extended<OrtApi, LaterApiSlots> make_api(bool is_for_old_clients) {
  OrtApi api = kUnbuiltApi;
  for (Binder* bind :
       {bind_compatibility,    bind_graphs,  bind_allocators,  bind_attributes, bind_bindings,   bind_containers,
        bind_custom_operators, bind_devices, bind_environment, bind_kernels,    bind_key_values, bind_memory_info,
        bind_model_parts,      bind_options, bind_run_options, bind_runs,       bind_sessions,   bind_sparse_tensors,
        bind_strings,          bind_threads, bind_type_info,   bind_values,     bind_vendors})
    bind(api);
  if (is_for_old_clients) bind_old_string_attribute(api);
  api.CreateStatus = make_status;
  api.GetErrorCode = [](const OrtStatus* status) { return status ? status->code : ORT_OK; };
  api.GetErrorMessage = [](const OrtStatus* status) { return status ? status->message : ""; };
  api.ReleaseStatus = release_status;
  api.GetModelEditorApi = model_editor_api;
  api.GetCompileApi = compile_api;
  api.GetInteropApi = interop_api;
  api.GetEpApi = plugin_api;
  api.GetBuildInfoString = [] { return "Ortolan " ORTOLAN_VERSION; };
  return {api};
}

// Every version gets the whole table: some clients ask for an old one and read later slots.
const OrtApi* get_api(uint32_t version) noexcept {
  static const std::array tables = {make_api(false), make_api(true)};
  return version >= 1 && version <= kNewestVersion ? &tables[version < 8 ? 1 : 0].table : nullptr;
}

// Clients parse this as 1.<API version>.x.
const char* version_string() noexcept {
  static_assert(kNewestVersion == 32);
  return "1.32.0";
}

constexpr OrtApiBase kApiBase = {get_api, version_string};

}  // namespace

const OrtApiBase& api_base() noexcept { return kApiBase; }

}  // namespace ortolan::engine
