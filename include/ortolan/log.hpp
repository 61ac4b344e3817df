#pragma once

#include <functional>
#include <string_view>

#include "abi.h"

namespace ortolan {

struct LogRecord {
  OrtLoggingLevel level;
  std::string_view id;  // the log id, and a run's tag
  std::string_view message;
};

// Any thread may call it, and it must not throw.
using LogFunction = std::function<void(const LogRecord&)>;

}  // namespace ortolan
