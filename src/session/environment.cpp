#include "session/environment.h"

#include <cstdio>

namespace ortolan::engine {

void Environment::log(Severity severity, const std::string& message) const {
  if (severity < threshold) return;
  if (sink_) return sink_(severity, log_id_, message);
  std::fprintf(stderr, "[%c:ortolan:%s] %s\n", "VIWEF"[static_cast<int>(severity)], log_id_.c_str(), message.c_str());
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
