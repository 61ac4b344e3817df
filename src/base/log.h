#pragma once

#include <functional>
#include <string>

namespace ortolan::engine {

// Numbered as in the C API.
enum class Severity { Verbose, Info, Warning, Error, Fatal };

struct Logger {
  using Sink =
      std::function<void(Severity, const std::string& id, const std::string& location, const std::string& message)>;

  Severity threshold = Severity::Warning;
  std::string id = {};
  // Without one, messages go to the standard error stream.
  Sink sink = {};

  void log(Severity severity, const std::string& message, const std::string& location = {}) const;
};

}  // namespace ortolan::engine
