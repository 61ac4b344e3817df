#pragma once

#include "api.hpp"

namespace ortolan {

struct EnvironmentOptions {
  OrtLoggingLevel log_level = ORT_LOGGING_LEVEL_WARNING;
  std::string log_id = "ortolan";
  Api api = {};
};

// What the models of a process share. Copies refer to the same one, and each model keeps it alive. The options of the
// first environment hold for as long as any is left.
class Environment {
 public:
  explicit Environment(const EnvironmentOptions& options = {})
      : api_(options.api),
        handle_(
            api_.get<OrtEnv*>(&OrtApi::CreateEnv, options.log_level, detail::c_string(options.log_id, "the log id")),
            api_->ReleaseEnv) {}

  const Api& api() const noexcept { return api_; }
  OrtEnv* raw() const noexcept { return handle_.get(); }

 private:
  Api api_;
  std::shared_ptr<OrtEnv> handle_;
};

}  // namespace ortolan
