#pragma once

#include <memory>
#include <optional>

#include "base/fork.h"
#include "base/thread.h"

namespace ortolan::engine {

// Runs tasks in turn on a thread that starts with the first. Its destructor waits for them all. A task may destroy the
// queue, which then runs the remaining ones at once.
class TaskQueue {
 public:
  explicit TaskQueue(ThreadFactory factory);
  ~TaskQueue();
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;

  // The task must not throw.
  void post(std::function<void()> task);

 private:
  struct State;

  const ThreadFactory factory_;
  const std::shared_ptr<State> state_;
  std::optional<Thread> thread_;
  AfterFork after_fork_;
};

}  // namespace ortolan::engine
