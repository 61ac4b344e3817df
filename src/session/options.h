#pragma once

#include <map>
#include <optional>
#include <string>

#include "session/environment.h"

namespace ortolan::engine {

struct SessionOptions {
  int threads = 0;  // zero means one for each core
  // Without this, each node is lowered and run as it stands. Weights are still packed.
  bool optimize = true;
  std::optional<std::string> profile_prefix;
  std::optional<Severity> log_threshold;
  std::string log_id;
  // Unknown keys are kept, and have no effect.
  std::map<std::string, std::string> config;

  bool flag(const std::string& key, bool fallback = false) const {
    const auto found = config.find(key);
    return found == config.end() ? fallback : found->second == "1";
  }
};

}  // namespace ortolan::engine
