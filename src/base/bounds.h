#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "base/function_ref.h"
#include "base/memory.h"

namespace ortolan::engine {

// A cap on the bytes that are in use at once.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  // What `make` gives counts until it is released. It is not called if that would pass the cap.
  Memory charge(size_t bytes, FunctionRef<Memory()> make);

 private:
  const size_t limit_;
  std::atomic<size_t> used_ = 0;
};

// What the load or the run on this thread may spend. Allocations, the executor and the team consult it, so operators
// need not.
struct Bounds {
  using Clock = std::chrono::steady_clock;

  MemoryBudget* memory = nullptr;
  const std::atomic<bool>* stop = nullptr;
  std::optional<Clock::time_point> deadline = {};

  // Null if there are none.
  static const Bounds* current() { return of_this_thread; }
  static MemoryBudget* current_budget() { return current() ? current()->memory : nullptr; }

  // Fails once the work should end.
  static void poll(const Bounds* bounds) {
    if (bounds) bounds->fail_if_over();
  }

  class Scope;

 private:
  void fail_if_over() const;

  static inline constinit thread_local const Bounds* of_this_thread = nullptr;
};

class Bounds::Scope {
 public:
  explicit Scope(const Bounds& bounds) : own_(bounds), outer_(std::exchange(of_this_thread, &own_)) {}
  ~Scope() { of_this_thread = outer_; }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  const Bounds own_;
  const Bounds* const outer_;
};

}  // namespace ortolan::engine
