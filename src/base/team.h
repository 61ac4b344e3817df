#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "base/bounds.h"
#include "base/clock.h"
#include "base/cpu.h"
#include "base/fork.h"
#include "base/function_ref.h"
#include "base/integers.h"
#include "base/memory.h"
#include "base/thread.h"

namespace ortolan::engine {

struct TeamOptions {
  int threads = 0;  // zero means one for each core
  // How long a helper without work stays awake: enough to bridge the serial steps of a run, and the gap between two
  // runs.
  std::chrono::microseconds spin{300};
  FloatMode::Denormals denormals = FloatMode::kKeep;
  std::vector<Affinity> affinities = {};  // none, or one for each helper
  ThreadFactory factory = {};
};

// The calling thread and its helpers. A job ends when its chunks are done, not when every helper has arrived, so a
// helper that is asleep or descheduled without a chunk delays nobody.
class Team {
 public:
  // `member` is below `size()`, and no two chunks of one job run with the same one at once.
  using Work = FunctionRef<void(int64_t chunk, int member)>;

  // Helpers start with the first job, unless the application makes them.
  explicit Team(TeamOptions options);
  explicit Team(int threads) : Team(TeamOptions{threads}) {}
  // One team serves all who leave every option alone and may use the same processors, so they never outnumber the
  // cores.
  static std::shared_ptr<Team> with(const TeamOptions& options);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return static_cast<int>(shares_.size()); }

  const TeamOptions& options() const { return options_; }

  // Runs the chunks until one throws or the caller's Bounds say so, and rethrows the first exception. A caller that
  // finds the team busy does the work alone.
  void for_each(int64_t chunks, Work work);

  // Cuts `count` items of about `cycles_each` into chunks worth sharing. A small job stays on the caller's thread.
  template <class F>
  void for_ranges(int64_t count, int64_t cycles_each, const F& work) {
    const double cycles = static_cast<double>(count) * static_cast<double>(cycles_each);
    const int64_t chunks = cycles < kSmallestShared ? 1 : chunks_for(count, cycles);
    if (chunks <= 1) return work(Range{0, count}, 0);
    for_each(chunks, [&](int64_t chunk, int member) { work(part_of(count, chunks, chunk), member); });
  }

  // How many chunks, up to `most`, a job of that many cycles should have.
  int64_t chunks_for(int64_t most, double cycles) const;

  // Marks a thread as being inside a run. Each such thread takes a core away from the helpers.
  class Caller {
   public:
    explicit Caller(Team& team) : team_(team) { team_.callers_.fetch_add(1, std::memory_order_relaxed); }
    ~Caller() { team_.callers_.fetch_sub(1, std::memory_order_relaxed); }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;

   private:
    Team& team_;
  };

 private:
  // Below this many cycles, handing work over costs more than it saves.
  static constexpr double kSmallestShared = 6'000;

  // A member's chunks as (begin, end). The owner takes from the front and others from the back, so that consecutive
  // steps leave the same rows with the same core.
  struct alignas(kAlignment) Share {
    std::atomic<uint64_t> range{0};

    int64_t claim(bool front);
  };

  void start_helpers(int count);
  void close();
  void share_out(int64_t chunks, int members, const Work& work);
  void take_chunks(int member, const Bounds* bounds);
  void wait_for_helpers();
  void help(int member, uint64_t seen);

  const TeamOptions options_;
  std::vector<Share> shares_;
  std::list<Thread> helpers_;

  alignas(kAlignment) std::atomic<uint64_t> job_number_{0};
  std::atomic<int> members_{1};
  std::atomic<bool> closing_{false};
  std::atomic<bool> has_failed_{false};
  const Work* work_ = nullptr;

  alignas(kAlignment) std::atomic<int64_t> unfinished_{0};
  std::atomic<bool> caller_asleep_{false};

  alignas(kAlignment) std::atomic<bool> busy_{false};
  std::atomic<int> callers_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable job_done_;
  std::exception_ptr failure_;
  std::optional<AfterFork> after_fork_;
};

}  // namespace ortolan::engine
