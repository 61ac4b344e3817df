#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <stop_token>

#include "custom_operator.hpp"
#include "log.hpp"
#include "providers.hpp"

namespace ortolan {

struct ModelOptions {
  int threads = 0;  // zero means one for each core
  bool optimize = true;
  std::string profile_prefix = {};  // if set, runs are traced; see Model::end_profiling
  std::map<std::string, std::string> config = {};
  std::map<std::string, int64_t> dimensions = {};  // fixes the inputs' dimensions of these names
  std::vector<CustomOperator> operators = {};
  std::vector<std::filesystem::path> operator_libraries = {};
  // These replace the environment's.
  std::optional<OrtLoggingLevel> log_level = {};
  LogFunction log = {};
  std::stop_token stop = {};  // cancels the load
  // Each takes what it can of what those before have left, and the CPU runs the rest.
  std::vector<ProviderOptions> providers = {};
  // In bytes, for its weights, its runs and the outputs that are still held.
  std::optional<size_t> memory_limit = {};
};

struct RunOptions {
  std::stop_token stop = {};
  std::string tag = {};  // for the log
  std::optional<OrtLoggingLevel> log_level = {};
  std::optional<std::chrono::milliseconds> time_limit = {};  // from the start of the run
};

namespace detail {

inline void check_unless_stopped(const Api& api, OrtStatus* status, const std::stop_token& stop) {
  try {
    api.check(status);
  } catch (const Error& error) {
    if (stop.stop_requested()) throw Canceled(error.what(), error.code());
    throw;
  }
}

// The C ABI's options for one run, which are null if they would say nothing.
class RunControl {
 public:
  RunControl(const Api& api, const RunOptions& options)
      : api_(api), stop_(options.stop), handle_(nullptr, api->ReleaseRunOptions) {
    if (!stop_.stop_possible() && options.tag.empty() && !options.log_level && !options.time_limit) return;
    handle_.reset(api.get<OrtRunOptions*>(&OrtApi::CreateRunOptions));
    api.check(api->RunOptionsSetRunTag(raw(), c_string(options.tag, "the tag")));
    if (options.log_level) api.check(api->RunOptionsSetRunLogSeverityLevel(raw(), *options.log_level));
    if (options.time_limit)
      api.check(api->AddRunConfigEntry(raw(), "ortolan.time_limit_ms",
                                       std::to_string(std::max<int64_t>(options.time_limit->count(), 0)).c_str()));
    on_stop_.emplace(stop_, [this] { api_->ReleaseStatus(api_->RunOptionsSetTerminate(raw())); });
  }

  OrtRunOptions* raw() const { return handle_.get(); }
  void check(OrtStatus* status) const { check_unless_stopped(api_, status, stop_); }

 private:
  Api api_;
  std::stop_token stop_;
  Owner<OrtRunOptions> handle_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

}  // namespace detail
}  // namespace ortolan
