#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/memory.h"

namespace ortolan::engine {

// Numbered as in the C API.
enum class Severity { Verbose, Info, Warning, Error, Fatal };

// What the sessions of a process share. Each session keeps it alive.
class Environment {
 public:
  using LogSink = std::function<void(Severity, const std::string& log_id, const std::string& message)>;

  // Without a sink, messages go to the standard error stream.
  Environment(Severity threshold, std::string log_id, LogSink sink)
      : threshold(threshold), log_id_(std::move(log_id)), sink_(std::move(sink)) {}

  // A session may have a threshold and an id of its own.
  void log(Severity severity, const std::string& message, std::optional<Severity> own_threshold,
           const std::string& own_id) const;

  // For the sessions that ask for it. Null takes it away.
  void set_allocator(std::shared_ptr<Allocator> allocator);
  std::shared_ptr<Allocator> allocator() const;

  std::atomic<Severity> threshold;

 private:
  std::string log_id_;
  LogSink sink_;
  mutable std::mutex mutex_;
  std::shared_ptr<Allocator> allocator_;
};

}  // namespace ortolan::engine
