#pragma once

#include <filesystem>

#include "log.hpp"
#include "providers.hpp"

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

  // A plugin's code runs in this process, so it must be trusted. It stays registered for as long as any environment is
  // left.
  void register_plugin(const std::string& name, const std::filesystem::path& path) const {
    api_.check(api_->RegisterExecutionProviderLibrary(raw(), detail::c_string(name, "the name"),
                                                      detail::c_string(path.native(), "the path")));
  }

  void unregister_plugin(const std::string& name) const {
    api_.check(api_->UnregisterExecutionProviderLibrary(raw(), detail::c_string(name, "the name")));
  }

  std::vector<Device> devices() const {
    const OrtEpDevice* const* list = nullptr;
    std::vector<Device> found(api_.get<size_t>(&OrtApi::GetEpDevices, raw(), &list));
    std::transform(list, list + found.size(), found.begin(), [&](const OrtEpDevice* device) {
      return Device{api_->EpDevice_EpName(device), api_->EpDevice_EpVendor(device),
                    api_->HardwareDevice_Type(api_->EpDevice_Device(device)), device};
    });
    return found;
  }

  const Api& api() const noexcept { return api_; }
  const LogFunction& log() const noexcept { return log_; }
  OrtEnv* raw() const noexcept { return handle_.get(); }

 private:
  Api api_;
  LogFunction log_;
  std::shared_ptr<OrtEnv> handle_;
};

}  // namespace ortolan
