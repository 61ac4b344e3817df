#include "base/team.h"

#include <gtest/gtest.h>

#include <thread>
#include "base/error.h"

namespace ortolan::engine {
namespace {

TEST(Team, RunsEachChunkOnceAndLendsEachMemberToOneChunk) {
  for (const bool spin : {true, false}) {
    Team team({4, std::chrono::microseconds(spin ? 300 : 0)});
    const auto call = [&] {
      for (int job = 0; job < 500; ++job) {
        std::vector<std::atomic<int>> runs(job % 37);
        std::vector<std::atomic<int>> holders(team.size());
        team.for_each(std::ssize(runs), [&](int64_t chunk, int member) {
          EXPECT_EQ(holders.at(member)++, 0);
          ++runs[chunk];
          --holders[member];
        });
        for (const auto& count : runs) ASSERT_EQ(count, 1);
      }
    };
    const std::jthread other_caller(call);
    call();
  }
}

TEST(Team, HelpersTakePart) {
  Team team(2);
  std::atomic<int> arrived = 0;
  std::atomic<int> members = 0;
  team.for_each(2, [&](int64_t, int member) {
    members |= 1 << member;
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(members, 3);
}

TEST(Team, PassesOnAnExceptionAndStillWorks) {
  Team team(3);
  EXPECT_THROW(team.for_each(50, [](int64_t chunk, int) { check(chunk != 40, "chunk {}", chunk); }), Error);
  std::atomic<int64_t> covered = 0;
  team.for_ranges(1001, 1000, [&](Range range, int) { covered += range.size(); });
  EXPECT_EQ(covered, 1001);
}

TEST(Team, GivesUpALongJobOnceItsCallerMustStop) {
  for (const int threads : {1, 3}) {
    Team team(threads);
    std::atomic<bool> stop = false;
    const Bounds::Scope scope({.stop = &stop});
    const auto work = [&](Range /*range*/, int member) {
      if (member == 0) stop = true;
      while (!stop) std::this_thread::yield();
      if (member != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    EXPECT_THROW(team.for_ranges(100'000, 1'000'000, work), Error);
    stop = false;
    std::atomic<int> runs = 0;
    team.for_each(10, [&](int64_t, int) { ++runs; });
    EXPECT_EQ(runs, 10);
  }
}

}  // namespace
}  // namespace ortolan::engine
