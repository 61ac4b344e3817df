#include "base/task_queue.h"

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace ortolan::engine {

struct TaskQueue::State {
  std::mutex mutex;
  std::condition_variable changed;
  std::list<std::function<void()>> tasks;
  std::thread::id worker;
  bool is_closing = false;

  void work() {
    while (true) {
      std::list<std::function<void()>> next;
      {
        std::unique_lock lock(mutex);
        worker = std::this_thread::get_id();
        changed.wait(lock, [&] { return is_closing || !tasks.empty(); });
        if (tasks.empty()) return;
        next.splice(next.end(), tasks, tasks.begin());
      }
      next.front()();
    }
  }
};

TaskQueue::TaskQueue(ThreadFactory factory)
    : factory_(std::move(factory)),
      state_(std::make_shared<State>()),
      after_fork_([this] { abandon(*state_, thread_); }) {}

TaskQueue::~TaskQueue() {
  std::unique_lock lock(state_->mutex);
  state_->is_closing = true;
  const bool is_inside_a_task = state_->worker == std::this_thread::get_id();
  lock.unlock();
  state_->changed.notify_one();
  if (!is_inside_a_task) return;
  state_->work();
  thread_->detach();
}

void TaskQueue::post(std::function<void()> task) {
  const std::scoped_lock lock(state_->mutex);
  if (!thread_) thread_.emplace(factory_, [state = state_] { state->work(); });
  state_->tasks.push_back(std::move(task));
  state_->changed.notify_one();
}

}  // namespace ortolan::engine
