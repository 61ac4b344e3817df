#pragma once

#include <atomic>
#include <mutex>

#include "base/janitor.h"
#include "runtime/profile.h"
#include "runtime/program.h"

namespace ortolan::engine {

struct RunRequest {
  // One for each graph input, of its declared type and rank, or null if it is not given.
  std::span<const Tensor* const> inputs;
  // Numbers of graph outputs. Only what these need is computed.
  std::span<const size_t> wanted;
  // One for each of those. An undefined tensor is allocated. Any other is filled, and must have the result's type and
  // shape, which cannot be that of a string or a container.
  std::span<Tensor* const> outputs;
  const Logger* logger = nullptr;
  Profile* profile = nullptr;
  // A run from inside a step of another. Its outputs are treated as Body::run describes.
  bool is_nested = false;
};

// Runs a program, for any number of callers at once. Each borrows a workspace that holds a plan and its memory.
class Executor {
 public:
  // For errors.
  struct Names {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  // With an allocator, all memory for runs and outputs comes from there.
  Executor(const Graph& graph, Names names, Team& team, std::shared_ptr<Allocator> allocator);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const Program& program() const { return program_; }

  // Returns false, having done nothing, if the inputs' shapes break what the program assumes.
  bool run(const RunRequest& request);

 private:
  class Workspace;

  bool tidy();

  const Program program_;
  const Names names_;
  Team& team_;
  const std::shared_ptr<Allocator> allocator_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
  std::atomic<size_t> workspaces_ = 0;
  Chore chore_;
};

}  // namespace ortolan::engine
