// Stands in for Team::for_each and for the engine's clock. Chunks run one after another, and the clock is then put back
// to when a core for each member would have ended them.
#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "base/team.h"

using Clock = std::chrono::steady_clock;
using ortolan::engine::Team;

Clock::time_point real_now() asm("__real_" ORTOLAN_NOW);
Clock::time_point imagined_now() asm("__wrap_" ORTOLAN_NOW);
void timed_for_each(Team* team, int64_t chunks, Team::Work work) asm("__wrap_" ORTOLAN_FOR_EACH);

namespace {

thread_local Clock::duration saved{};
thread_local bool is_inside_job = false;

}  // namespace

Clock::time_point imagined_now() { return real_now() - saved; }

void timed_for_each(Team* team, int64_t chunks, Team::Work work) {
  const bool is_nested = std::exchange(is_inside_job, true);
  std::vector<Clock::duration> busy(is_nested ? 1 : team->size());
  const Clock::time_point job_start = real_now();
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    Clock::duration& first_free = *std::ranges::min_element(busy);
    const Clock::time_point start = real_now();
    work(chunk, 0);
    first_free += real_now() - start;
  }
  saved += real_now() - job_start - std::ranges::max(busy);
  is_inside_job = is_nested;
}
