#include "capi/later_slots.h"

#include "capi/handles.h"

namespace ortolan::engine {
namespace {

void give_config(const OrtSessionOptions& /*options*/, const void*& config) {
  static constexpr char kEmptyConfig = 0;
  config = &kEmptyConfig;
}

void give_no_function(const void* config, void*& function, void*& state) {
  check(config != nullptr, "the configuration must not be null");
  function = state = nullptr;
}

}  // namespace

OrtStatus* unbuilt_later_slot() noexcept {
  return make_status(ORT_NOT_IMPLEMENTED, "this function of API 31 or 32 is not implemented in Ortolan");
}

LaterPluginSlots::LaterPluginSlots()
    : get_context_config(Slot<"SessionOptionsGetEpContextConfig", give_config, decltype(get_context_config)>::call),
      release_context_config([](const void* /*config*/) {}),
      get_context_reader(
          Slot<"EpContextConfigGetEpContextDataReadFunc", give_no_function, decltype(get_context_reader)>::call),
      get_context_writer(
          Slot<"EpContextConfigGetEpContextDataWriteFunc", give_no_function, decltype(get_context_writer)>::call) {}

}  // namespace ortolan::engine
