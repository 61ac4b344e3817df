#pragma once

#include "api.hpp"
#include "log.hpp"

namespace ortolan {

struct EnvironmentOptions {
  OrtLoggingLevel log_level = ORT_LOGGING_LEVEL_WARNING;
  std::string log_id = "ortolan";
  Api api = {};
  LogFunction log = {};  // for its models, in place of the standard error stream
};

// What the models of a process share. Copies refer to the same one, and each model keeps it alive. The log level and id
// of the first environment hold for as long as any is left.
class Environment {
 public:
  explicit Environment(const EnvironmentOptions& options = {})
      : api_(options.api),
        log_(options.log),
        handle_(
            api_.get<OrtEnv*>(&OrtApi::CreateEnv, options.log_level, detail::c_string(options.log_id, "the log id")),
            api_->ReleaseEnv) {}

  const Api& api() const noexcept { return api_; }
  const LogFunction& log() const noexcept { return log_; }
  OrtEnv* raw() const noexcept { return handle_.get(); }

 private:
  Api api_;
  LogFunction log_;
  std::shared_ptr<OrtEnv> handle_;
};

}  // namespace ortolan
