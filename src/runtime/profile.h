#pragma once

#include <mutex>

#include "base/clock.h"
#include "runtime/program.h"

namespace ortolan::engine {

// The time of each step of each run, for the Chrome trace format.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    const Program* program;  // null for a whole run
    size_t step_number;
    std::string_view method;
    Clock::time_point start;
    Clock::time_point end;
    double operations = 0;
    int64_t weight_bytes = 0;
    int64_t activation_bytes = 0;
    int64_t output_bytes = 0;
    Shape output_shape = {};
  };

  // Events past this many are dropped.
  static constexpr size_t kMostEvents = 1'000'000;

  void add(Event event);

  // The time of day from which events are counted.
  std::chrono::system_clock::time_point start() const { return start_; }

  // The programs that ran must still exist. With a team, the trace also holds that team's measured hardware limits.
  std::string to_json(Team* measured, std::string_view more_events) const;

 private:
  mutable std::mutex mutex_;
  std::vector<Event> events_;
  Clock::time_point origin_ = Clock::now();
  std::chrono::system_clock::time_point start_ = std::chrono::system_clock::now();
};

}  // namespace ortolan::engine
