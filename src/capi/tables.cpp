#include <cstdio>

#include "capi/boundary.h"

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

constexpr OrtModelEditorApi kModelEditorApi = {
#define ORTOLAN_TABLE_OrtModelEditorApi
#include <ortolan/abi_slots.def>
#undef ORTOLAN_TABLE_OrtModelEditorApi
};

constexpr OrtCompileApi kCompileApi = {
#define ORTOLAN_TABLE_OrtCompileApi
#include <ortolan/abi_slots.def>
#undef ORTOLAN_TABLE_OrtCompileApi
};

constexpr OrtInteropApi kInteropApi = {
#define ORTOLAN_TABLE_OrtInteropApi
#include <ortolan/abi_slots.def>
#undef ORTOLAN_TABLE_OrtInteropApi
};

constexpr OrtEpApi kEpApi = {
#define ORTOLAN_TABLE_OrtEpApi
#include <ortolan/abi_slots.def>
#undef ORTOLAN_TABLE_OrtEpApi
};

OrtApi make_api() {
  OrtApi api = kUnbuiltApi;
  for (const auto bind : {bind_status, bind_environment, bind_options, bind_sessions, bind_values, bind_strings,
                          bind_containers, bind_memory, bind_type_info, bind_key_values})
    bind(api);
  api.GetModelEditorApi = [] { return &kModelEditorApi; };
  api.GetCompileApi = [] { return &kCompileApi; };
  api.GetInteropApi = [] { return &kInteropApi; };
  api.GetEpApi = [] { return &kEpApi; };
  api.GetBuildInfoString = [] { return "Ortolan " ORTOLAN_VERSION; };
  return api;
}

// Every version gets the whole table: some clients ask for an old one and read later slots.
const OrtApi* get_api(uint32_t version) noexcept {
  static const OrtApi api = make_api();
  return version >= 1 && version <= ORT_API_VERSION ? &api : nullptr;
}

// Clients parse this as 1.<API version>.x.
const char* version_string() noexcept {
  static_assert(ORT_API_VERSION == 30);
  return "1.30.0";
}

constexpr OrtApiBase kApiBase = {get_api, version_string};

}  // namespace
}  // namespace ortolan::engine

const OrtApiBase* OrtGetApiBase() { return &ortolan::engine::kApiBase; }

OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* /*options*/, int /*use_arena*/) {
  return nullptr;
}
