#pragma once

#include "session/compiled_graph.h"
#include "session/environment.h"
#include "session/signature.h"

namespace ortolan::engine {

// A loaded model. It depends on no file and no caller's buffer, unless it was given initializers to share. Any number
// of threads may run it at once.
class Session : public Signature {
 public:
  // The budget is that of the thread's Bounds, under which the model was read.
  Session(const Environment& environment, Model model, SessionOptions options);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Logger& logger() const { return logger_; }
  const Team& team() const { return *team_; }

  // Without a logger, a profile or a time limit, the session's are used.
  void run(RunRequest request, const std::atomic<bool>* stop = nullptr,
           std::optional<std::chrono::milliseconds> time_limit = {});

  // Nothing unless the session is profiling, or has been.
  std::optional<std::chrono::system_clock::time_point> profiling_start() const;
  // Writes the trace and returns its path, or an empty string if there is none.
  std::string end_profiling();
  // Writes the trace of runs of this session, and returns its path.
  std::string write_profile(const Profile& profile, const std::string& prefix) const;

 private:
  void compile(Model model);
  const CompiledGraph& overriding();

  const SessionOptions options_;
  const Logger logger_;
  const std::shared_ptr<Team> team_;
  const std::shared_ptr<MemoryBudget> budget_;
  const std::optional<std::chrono::milliseconds> time_limit_;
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
