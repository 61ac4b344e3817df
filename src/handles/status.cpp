#include "handles/status.h"

#include <cstdlib>
#include <cstring>
#include <memory>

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

void release_status(OrtStatus* status) noexcept {
  if (status != &out_of_memory) std::free(status);
}

void check_status(OrtStatus* status) {
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, release_status);
  throw Error(static_cast<ErrorCode>(status->code), status->message);
}

}  // namespace ortolan::engine
