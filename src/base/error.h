#pragma once

#include <stdexcept>

#include "base/text.h"

namespace ortolan::engine {

// The numbers are the C API's error codes.
enum class ErrorCode {
  Failed = 1,
  InvalidArgument = 2,
  NoSuchFile = 3,
  RuntimeException = 6,
  InvalidProtobuf = 7,
  NotImplemented = 9,
  InvalidGraph = 10,
  LoadCanceled = 12,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

  // The same error, saying where it happened: in a file, a node or an input.
  Error within(std::string_view place) const { return {code_, format("{}: {}", place, what())}; }

 private:
  ErrorCode code_;
};

// For a catch-all handler: passes the exception on, and makes an Error say where it happened.
[[noreturn]] inline void rethrow_within(std::string_view place) {
  try {
    throw;
  } catch (const Error& error) {
    throw error.within(place);
  }
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, std::string_view pattern, const Args&... arguments) {
  throw Error(code, format(pattern, arguments...));
}

template <class... Args>
void check(bool holds, ErrorCode code, std::string_view pattern, const Args&... arguments) {
  if (!holds) fail(code, pattern, arguments...);
}

template <class... Args>
void check(bool holds, std::string_view pattern, const Args&... arguments) {
  check(holds, ErrorCode::InvalidArgument, pattern, arguments...);
}

}  // namespace ortolan::engine
