#pragma once

#include <functional>
#include <list>
#include <memory>

namespace ortolan::engine {

// While this lives, the child of a fork calls `repair`. That child has none of our threads.
class AfterFork {
 public:
  explicit AfterFork(std::function<void()> repair);
  ~AfterFork();
  AfterFork(const AfterFork&) = delete;
  AfterFork& operator=(const AfterFork&) = delete;

 private:
  std::list<std::function<void()>>::iterator place_;
};

// Starts these anew without destroying them, which would wait for threads that are gone.
template <class... T>
void abandon(T&... objects) {
  (std::construct_at(&objects), ...);
}

}  // namespace ortolan::engine
