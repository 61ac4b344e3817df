#pragma once

#include "session/compiled_graph.h"
#include "session/environment.h"
#include "session/options.h"

namespace ortolan::engine {

// A loaded model. It depends on no file and no caller's buffer, and any number of threads may run it at once.
class Session {
 public:
  Session(std::shared_ptr<Environment> environment, Model model, SessionOptions options);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  const std::vector<ValueInfo>& overridable_initializers() const { return overridable_; }
  // What a run takes: the inputs, and then the overridable initializers.
  const std::vector<ValueInfo>& all_inputs() const { return all_inputs_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }
  const Metadata& metadata() const { return metadata_; }

  // `guess` is tried first, since callers mostly name things in order. An unknown name is an error that lists the known
  // ones.
  size_t input_index(std::string_view name, size_t guess = 0) const {
    return input_names_.find(name, guess, "input", all_inputs_);
  }
  size_t output_index(std::string_view name, size_t guess = 0) const {
    return output_names_.find(name, guess, "output", outputs_);
  }

  void run(RunRequest request);

  // Writes the trace and returns its path, or an empty string if there is none.
  std::string end_profiling();

 private:
  struct NameIndex {
    explicit NameIndex(const std::vector<ValueInfo>& values);
    size_t find(std::string_view name, size_t guess, std::string_view side, const std::vector<ValueInfo>& values) const;

    std::unordered_map<std::string_view, size_t> positions;
  };

  void log(Severity severity, const std::string& message) const {
    environment_->log(severity, message, options_.log_threshold, options_.log_id);
  }
  void compile(Model model);
  const CompiledGraph& overriding();

  std::shared_ptr<Environment> environment_;
  SessionOptions options_;
  Metadata metadata_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> overridable_;
  std::vector<ValueInfo> all_inputs_;
  std::vector<ValueInfo> outputs_;
  NameIndex input_names_;
  NameIndex output_names_;
  Team team_;
  CompileContext context_;
  std::optional<CompiledGraph> main_;

  // The main graph takes all initializers for constants. Runs that override one use this graph, which is finished then.
  std::vector<Tensor> defaults_;
  std::mutex overriding_mutex_;
  std::optional<Graph> overriding_graph_;
  std::optional<CompiledGraph> overriding_;

  Profile profile_;
  std::atomic<bool> is_profiling_;
};

}  // namespace ortolan::engine
