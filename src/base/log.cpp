#include "base/log.h"

#include <cstdio>

namespace ortolan::engine {

void Logger::log(Severity severity, const std::string& message, const std::string& location) const {
  if (severity < threshold) return;
  if (sink) return sink(severity, id, location, message);
  std::fprintf(stderr, "[%c:ortolan:%s%s%s] %s\n", "VIWEF"[static_cast<int>(severity)], id.c_str(),
               location.empty() ? "" : ", ", location.c_str(), message.c_str());
}

}  // namespace ortolan::engine
