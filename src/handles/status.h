#pragma once

#include <ortolan/abi.h>

#include "base/error.h"

// The message follows in the same block.
struct OrtStatus {
  OrtErrorCode code;
  const char* message;
};

namespace ortolan::engine {

// Never fails: without memory for the message, it gives a status that says so.
OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept;
OrtStatus* status_of_current_exception() noexcept;
void release_status(OrtStatus* status) noexcept;

// Takes over what an application's function has returned, and throws unless that is null.
void check_status(OrtStatus* status);

}  // namespace ortolan::engine
