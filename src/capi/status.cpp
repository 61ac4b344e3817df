#include <cstdlib>
#include <cstring>

#include "capi/boundary.h"

// The message follows in the same block.
struct OrtStatus {
  OrtErrorCode code;
  const char* message;
};

namespace ortolan::engine {
namespace {

OrtStatus out_of_memory = {ORT_FAIL, "out of memory"};

}  // namespace

OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept {
  if (message == nullptr) message = "";
  const size_t size = std::strlen(message) + 1;
  auto* status = static_cast<OrtStatus*>(std::malloc(sizeof(OrtStatus) + size));
  if (status == nullptr) return &out_of_memory;
  *status = {code, static_cast<const char*>(std::memcpy(status + 1, message, size))};
  return status;
}

OrtStatus* status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return make_status(static_cast<OrtErrorCode>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return make_status(ORT_RUNTIME_EXCEPTION, error.what());
  } catch (...) {
    return make_status(ORT_RUNTIME_EXCEPTION, "a callback threw an exception of an unknown type");
  }
}

void bind_status(OrtApi& api) {
  api.CreateStatus = make_status;
  api.GetErrorCode = [](const OrtStatus* status) { return status ? status->code : ORT_OK; };
  api.GetErrorMessage = [](const OrtStatus* status) { return status ? status->message : ""; };
  api.ReleaseStatus = [](OrtStatus* status) {
    if (status != &out_of_memory) std::free(status);
  };
}

}  // namespace ortolan::engine
