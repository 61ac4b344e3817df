#pragma once

#include <stdexcept>
#include <string>

#include "abi.h"

namespace ortolan {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, OrtErrorCode code = ORT_INVALID_ARGUMENT)
      : std::runtime_error(message), code_(code) {}

  OrtErrorCode code() const noexcept { return code_; }

 private:
  OrtErrorCode code_;
};

// The wrong element type.
class TypeError : public Error {
  using Error::Error;
};

// A shape that is invalid, does not match the data, or is not one that the model takes.
class ShapeError : public Error {
  using Error::Error;
};

// A name that is unknown, missing, given twice, or holds a NUL.
class NameError : public Error {
  using Error::Error;
};

// A load or a run whose stop token was triggered.
class Canceled : public Error {
  using Error::Error;
};

}  // namespace ortolan
