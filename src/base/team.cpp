#include "base/team.h"

#include <algorithm>
#include <limits>
#include <map>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/lasting.h"
#include "base/limits.h"

namespace ortolan::engine {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Longer than a chunk. A caller that waits longer frees its core for the helper that it is waiting for.
constexpr auto kCallerPatience = 400us;

template <class Done>
bool spin_until(Clock::duration patience, const Done& done) {
  const auto start = Clock::now();
  while (true) {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
      cpu_relax();
    }
    const auto waited = Clock::now() - start;
    if (waited >= patience) return false;
    if (waited > 20us) std::this_thread::yield();  // the other side may be waiting for this very core
  }
}

int team_size(const TeamOptions& options) {
  check(options.threads <= limits::kThreads, "{} threads are past the limit of {}", options.threads, limits::kThreads);
  const int size = options.threads > 0 ? options.threads : usable_cores();
  check(options.affinities.empty() || std::ssize(options.affinities) == size - 1,
        "{} threads need an affinity for each but the caller, yet {} were given", size, options.affinities.size());
  return size;
}

}  // namespace

int64_t Team::Share::claim(bool front) {
  uint64_t seen = range.load(std::memory_order_relaxed);
  while (true) {
    const auto begin = static_cast<int64_t>(seen >> 32);
    const auto end = static_cast<int64_t>(seen & 0xffffffff);
    if (begin >= end) return -1;
    if (range.compare_exchange_weak(seen, front ? seen + (uint64_t{1} << 32) : seen - 1, std::memory_order_acquire)) {
      return front ? begin : end - 1;
    }
  }
}

Team::Team(TeamOptions options) : options_(std::move(options)), shares_(team_size(options_)) {
  // What the application's function refers to may be gone by the first job.
  if (!options_.factory.start) return;
  try {
    start_helpers(size() - 1);
  } catch (...) {
    close();
    throw;
  }
}

Team::~Team() { close(); }

std::shared_ptr<Team> Team::with(const TeamOptions& options) {
  const TeamOptions plain;
  if (options.threads > 0 || options.spin != plain.spin || options.denormals != plain.denormals ||
      options.factory.start)
    return std::make_shared<Team>(options);
  struct Common {
    std::mutex mutex;
    std::map<std::vector<int>, std::weak_ptr<Team>> teams;
    AfterFork after_fork{[this] {
      if (!mutex.try_lock()) abandon(teams);
      abandon(mutex);
    }};
  };
  auto& common = lasting<Common>();
  const std::scoped_lock lock(common.mutex);
  std::erase_if(common.teams, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Team>& known = common.teams[allowed_processors()];
  std::shared_ptr<Team> team = known.lock();
  if (team == nullptr) known = team = std::make_shared<Team>(options);
  return team;
}

void Team::close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    ++job_number_;
  }
  job_posted_.notify_all();
  helpers_.clear();
}

void Team::start_helpers(int count) {
  if (!after_fork_) {
    after_fork_.emplace([this] {
      abandon(helpers_, mutex_, job_posted_, job_done_, busy_, callers_, sleepers_, caller_asleep_, failure_);
      for (Share& share : shares_) abandon(share);
    });
  }
  for (auto member = static_cast<int>(helpers_.size()) + 1; member <= count; ++member)
    helpers_.emplace_back(options_.factory, [this, member, seen = job_number_.load()] { help(member, seen); });
}

void Team::for_each(int64_t chunks, Work work) {
  const int free_cores = size() + 1 - std::max(callers_.load(std::memory_order_relaxed), 1);
  const auto members = static_cast<int>(std::min<int64_t>(free_cores, chunks));
  if (members <= 1 || chunks > std::numeric_limits<int32_t>::max() || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      if (chunk > 0) Bounds::poll(Bounds::current());
      work(chunk, 0);
    }
    return;
  }
  const auto leave = [](std::atomic<bool>* busy) { busy->store(false, std::memory_order_release); };
  const std::unique_ptr<std::atomic<bool>, decltype(leave)> turn(&busy_, leave);
  share_out(chunks, members, work);
  take_chunks(0, Bounds::current());
  wait_for_helpers();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

int64_t Team::chunks_for(int64_t most, double cycles) const {
  // Smaller chunks are worth it only to give each member one. With larger ones, the last keeps others waiting.
  constexpr double kSmall = 8'000;
  constexpr double kLarge = 250'000;
  // A thread that is alone pauses only to see whether it should stop.
  constexpr double kBetweenPolls = 100'000'000;
  if (size() == 1) return std::min(most, static_cast<int64_t>(std::clamp(cycles / kBetweenPolls, 1.0, 1e6)));
  const double fewest = std::min<double>(2 * cycles / kSmallestShared, size());
  const double wanted = std::clamp(cycles / kSmall, fewest, std::max(cycles / kLarge, 6.0 * size()));
  const auto chunks = static_cast<int64_t>(std::clamp(wanted, 1.0, 1e6));
  return std::min(most, chunks > size() ? chunks / size() * size() : chunks);
}

void Team::share_out(int64_t chunks, int members, const Work& work) {
  start_helpers(members - 1);
  work_ = &work;
  has_failed_.store(false, std::memory_order_relaxed);
  members_.store(members, std::memory_order_relaxed);
  unfinished_.store(chunks, std::memory_order_relaxed);
  for (int member = 0; member < members; ++member) {
    const Range part = part_of(chunks, members, member);
    shares_[member].range.store(static_cast<uint64_t>(part.begin) << 32 | part.end, std::memory_order_release);
  }
  ++job_number_;
  if (sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    job_posted_.notify_all();
  }
}

void Team::take_chunks(int member, const Bounds* bounds) {
  // Holding an unfinished chunk keeps its job alive, so `work_` is read only after a claim.
  int64_t finished = 0;
  const int members = members_.load(std::memory_order_relaxed);
  for (int step = 0; step < members && member < members; ++step) {
    Share& share = shares_[(member + step) % members];
    for (int64_t chunk = share.claim(step == 0); chunk >= 0; chunk = share.claim(step == 0)) {
      try {
        if (finished > 0) Bounds::poll(bounds);
        if (!has_failed_.load(std::memory_order_relaxed)) (*work_)(chunk, member);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
      ++finished;
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished && caller_asleep_) {
    const std::scoped_lock lock(mutex_);
    job_done_.notify_one();
  }
}

void Team::wait_for_helpers() {
  const auto done = [&] { return unfinished_ == 0; };
  if (done() || spin_until(kCallerPatience, done)) return;
  std::unique_lock lock(mutex_);
  caller_asleep_ = true;
  job_done_.wait(lock, done);
  caller_asleep_ = false;
}

void Team::help(int member, uint64_t seen) {
  if (!options_.affinities.empty()) pin_this_thread(options_.affinities[member - 1]);
  const FloatMode mode(options_.denormals);
  const auto posted = [&] { return job_number_ != seen; };
  while (!closing_) {
    if (options_.spin == 0us || !spin_until(options_.spin, posted)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      job_posted_.wait(lock, [&] { return posted() || closing_; });
      --sleepers_;
    }
    seen = job_number_;
    take_chunks(member, nullptr);
  }
}

}  // namespace ortolan::engine
