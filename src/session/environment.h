#pragma once

#include "session/options.h"

namespace ortolan::engine {

// What the sessions of a process share. A session keeps the parts that it uses, and may outlive the rest.
class Environment {
 public:
  // With `shared_threads`, sessions may do without threads of their own.
  explicit Environment(Logger logger, const TeamOptions* shared_threads = nullptr);

  Environment(const Environment& other);
  Environment& operator=(const Environment&) = delete;
  ~Environment() = default;

  void set_log_threshold(Severity threshold);
  // For the sessions that ask for it. Null takes it away.
  void set_allocator(std::shared_ptr<Allocator> allocator);
  std::shared_ptr<Allocator> allocator() const;

  // What a session with these options uses. A null allocator means our own memory.
  Logger logger_for(const SessionOptions& options) const;
  std::shared_ptr<Team> team_for(const SessionOptions& options) const;
  std::shared_ptr<Allocator> allocator_for(const SessionOptions& options) const;

 private:
  const std::shared_ptr<Team> team_;
  mutable std::mutex mutex_;
  Logger logger_;
  std::shared_ptr<Allocator> allocator_;
};

}  // namespace ortolan::engine
