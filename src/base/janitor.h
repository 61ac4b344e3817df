#pragma once

#include <atomic>
#include <functional>
#include <list>

#include "base/clock.h"

namespace ortolan::engine {

// Memory that is kept for speed goes back to the system once nothing has needed it for this long.
inline constexpr auto kIdleTime = std::chrono::seconds(1);
// Up to this much is not worth the trouble.
inline constexpr size_t kIdleBytes = size_t{16} << 20;

// Work for the janitor, a thread that exists only while some chore is due.
class Chore {
 public:
  // `tidy` returns whether it should be called again, a little later. It must not create or destroy a chore.
  explicit Chore(std::function<bool()> tidy);
  ~Chore();
  Chore(const Chore&) = delete;
  Chore& operator=(const Chore&) = delete;

  // Must not be called under a lock that some chore takes.
  void make_due() noexcept;

 private:
  friend struct Janitor;

  std::function<bool()> tidy_;
  std::atomic<bool> is_due_ = false;
  std::list<Chore*>::iterator place_;
};

}  // namespace ortolan::engine
