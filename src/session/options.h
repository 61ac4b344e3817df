#pragma once

#include <map>
#include <optional>
#include <string>

#include "graph/lowering.h"
#include "onnx/reader.h"
#include "passes/shared_weights.h"

namespace ortolan::engine {

using Config = std::map<std::string, std::string>;

// Nothing if the key is not there, or its integer is negative.
std::optional<int64_t> count_in(const Config& config, const std::string& key);

// For one run. Nothing if there is no limit.
std::optional<std::chrono::milliseconds> time_limit_in(const Config& config);

struct DimensionOverride {
  enum By { kName, kDenotation };

  By by;
  std::string key;
  int64_t size;
};

struct SessionOptions {
  int threads = 0;  // zero means one for each core
  bool has_own_threads = true;
  ThreadFactory thread_factory;
  // Without this, each node is lowered and run as it stands. Weights are still packed.
  bool optimize = true;
  std::optional<std::string> profile_prefix;
  std::optional<std::string> saved_model_path;

  // These replace the environment's.
  std::optional<Severity> log_threshold;
  std::string log_id;
  Logger::Sink log_sink;

  // Unknown keys are kept, and have no effect.
  Config config;

  std::vector<DimensionOverride> dimension_overrides;
  // These replace the model's initializers of their names. One with an owner is used where it lies.
  std::map<std::string, Tensor> initializers;
  std::set<std::string> external_initializers;  // those among them that the model must have
  std::map<std::filesystem::path, std::string_view> external_files;
  std::shared_ptr<SharedWeights> shared_weights;

  // The libraries stay loaded for as long as their operators exist.
  std::vector<std::shared_ptr<void>> libraries;
  CustomOperators custom_operators;

  // Gives further events for the profile when that ends, each with a comma in front.
  std::function<std::string()> more_events;

  std::shared_ptr<std::atomic<bool>> cancel_load = std::make_shared<std::atomic<bool>>(false);

  // Empty if the key is not there.
  std::string entry(const std::string& key) const;
  bool flag(const std::string& key, bool fallback = false) const;
  int64_t count(const std::string& key, int64_t fallback) const { return count_in(config, key).value_or(fallback); }

  TeamOptions team_options() const;
  // Null if there is no limit.
  std::shared_ptr<MemoryBudget> memory_budget() const;
  ReadOptions read_options() const;
};

// Applies the overrides of dimensions and initializers.
Model& apply_overrides(Model& model, const SessionOptions& options);

// Writes the model to the path that the options name, if they name one.
void save_model(const Model& model, const SessionOptions& options);

}  // namespace ortolan::engine
