#pragma once

#include "graph/model.h"
#include "runtime/executor.h"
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
  const std::vector<ValueInfo>& outputs() const { return outputs_; }
  const Metadata& metadata() const { return metadata_; }

  // `guess` is tried first, since callers mostly name things in order. An unknown name is an error that lists the known
  // ones.
  size_t input_index(std::string_view name, size_t guess = 0) const {
    return input_names_.find(name, guess, "input", inputs_);
  }
  size_t output_index(std::string_view name, size_t guess = 0) const {
    return output_names_.find(name, guess, "output", outputs_);
  }

  void run(RunRequest request);

  // Writes the trace and returns its path, or an empty string if there is none.
  std::string end_profiling();

  // The program that runs unless its guards fail.
  const Program& preferred_program() { return (specialized_ ? *specialized_ : general()).program(); }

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
  std::unique_ptr<Executor> finish(Graph graph);
  Executor& general();
  void check_input(size_t index, const Tensor& tensor) const;

  std::shared_ptr<Environment> environment_;
  SessionOptions options_;
  std::shared_ptr<Allocator> allocator_;
  Metadata metadata_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> outputs_;
  NameIndex input_names_;
  NameIndex output_names_;
  Team team_;

  // The specialized program assumes what is nearly always so, for instance that dimensions of one name are equal. The
  // general one assumes nothing, shares its weights, and is compiled when a run first needs it.
  std::unique_ptr<Executor> specialized_;
  std::mutex general_mutex_;
  std::optional<Graph> general_graph_;
  std::unique_ptr<Executor> general_;

  Profile profile_;
  std::atomic<bool> is_profiling_;
};

}  // namespace ortolan::engine
