#include "session/environment.h"

namespace ortolan::engine {

Environment::Environment(Logger logger, const TeamOptions* shared_threads)
    : team_(shared_threads ? std::make_shared<Team>(*shared_threads) : nullptr), logger_(std::move(logger)) {}

Environment::Environment(const Environment& other)
    : team_(other.team_), logger_(other.logger_for({})), allocator_(other.allocator()) {}

void Environment::set_log_threshold(Severity threshold) {
  const std::scoped_lock lock(mutex_);
  logger_.threshold = threshold;
}

void Environment::set_allocator(std::shared_ptr<Allocator> allocator) {
  const std::scoped_lock lock(mutex_);
  allocator_ = std::move(allocator);
}

std::shared_ptr<Allocator> Environment::allocator() const {
  const std::scoped_lock lock(mutex_);
  return allocator_;
}

Logger Environment::logger_for(const SessionOptions& options) const {
  const std::scoped_lock lock(mutex_);
  return {options.log_threshold.value_or(logger_.threshold), options.log_id.empty() ? logger_.id : options.log_id,
          options.log_sink ? options.log_sink : logger_.sink};
}

std::shared_ptr<Team> Environment::team_for(const SessionOptions& options) const {
  if (options.has_own_threads) return Team::with(options.team_options());
  check(team_ != nullptr, ErrorCode::Failed,
        "a session without threads of its own needs an environment that was created with global thread pools");
  return team_;
}

std::shared_ptr<Allocator> Environment::allocator_for(const SessionOptions& options) const {
  return options.flag("session.use_env_allocators") ? allocator() : nullptr;
}

}  // namespace ortolan::engine
