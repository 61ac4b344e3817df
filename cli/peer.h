#pragma once

#include "load.h"

// What comparing with another library takes.
namespace ortolan::cli {

Api load_library(const std::string& path);

inline Environment quiet_environment(const Api& api) {
  return Environment({.log_level = ORT_LOGGING_LEVEL_ERROR, .api = api});
}

// A plugin goes only into Ortolan.
inline ModelOptions options_in(const Api& api, const Arguments& arguments) {
  return api.operator->() == Api().operator->() ? options_for(arguments) : ModelOptions{.threads = arguments.threads};
}

// The one that the arguments give, or else one that suits the model's precision.
double tolerance_for(const Arguments& arguments);

}  // namespace ortolan::cli
