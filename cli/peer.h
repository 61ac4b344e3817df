#pragma once

#include "commands.h"

// What comparing with another library takes.
namespace ortolan::cli {

Api load_library(const std::string& path);

inline Environment quiet_environment(const Api& api) {
  return Environment({.log_level = ORT_LOGGING_LEVEL_ERROR, .api = api});
}

// The one that the arguments give, or else one that suits the model's precision.
double tolerance_for(const Arguments& arguments);

}  // namespace ortolan::cli
