#include "session/environment.h"

#include <cstdio>

namespace ortolan::engine {

void Environment::log(Severity severity, const std::string& message, std::optional<Severity> own_threshold,
                      const std::string& own_id) const {
  if (severity < own_threshold.value_or(threshold)) return;
  const std::string& id = own_id.empty() ? log_id_ : own_id;
  if (sink_) return sink_(severity, id, message);
  std::fprintf(stderr, "[%c:ortolan:%s] %s\n", "VIWEF"[static_cast<int>(severity)], id.c_str(), message.c_str());
}

void Environment::set_allocator(std::shared_ptr<Allocator> allocator) {
  const std::scoped_lock lock(mutex_);
  allocator_ = std::move(allocator);
}

std::shared_ptr<Allocator> Environment::allocator() const {
  const std::scoped_lock lock(mutex_);
  return allocator_;
}

}  // namespace ortolan::engine
