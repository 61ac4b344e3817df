#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "runtime/arena.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

TEST(Arena, LiveBuffersNeverOverlap) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  Arena arena;
  for (int run = 0; run < 20; ++run) {
    arena.restore({});
    std::vector<Arena::Place> live;
    for (int step = 0; step < 300; ++step) {
      if (!live.empty() && random() % 2 == 0) {
        std::swap(live[random() % live.size()], live.back());
        arena.give_back(live.back());
        live.pop_back();
        continue;
      }
      const auto bytes = static_cast<int64_t>(random() % 5000);
      const Arena::Place place = arena.take(bytes);
      ASSERT_GE(place.bytes.size(), bytes);
      for (const auto& [block, other] : live)
        ASSERT_TRUE(block != place.block || other.end <= place.bytes.begin || place.bytes.end <= other.begin);
      live.push_back(place);
      if (random() % 40 != 0) continue;
      arena.commit(nullptr);
      for (const Arena::Place& each : live) std::memset(arena.address(each), 1, each.bytes.size());
    }
  }
}

TEST(Arena, MergesAndReusesWhatIsFreed) {
  Arena arena;
  const Arena::Place first = arena.take(640);
  const Arena::Place second = arena.take(640);
  arena.take(64);
  arena.give_back(second);
  arena.give_back(first);
  EXPECT_EQ(arena.take(1280).bytes.begin, 0);
}

TEST(Widening, EverySixteenBitFloatSurvivesAndTiesGoToEven) {
  for (const ElementType type : {ElementType::Float16, ElementType::BFloat16}) {
    const auto value_of = [&](uint16_t bits) { return to_vector<double>(Tensor::borrow(type, {}, &bits))[0]; };
    const auto bits_of = [&](double value) { return *scalar_tensor(type, value).as<uint16_t>(); };
    EXPECT_EQ(value_of(type == ElementType::Float16 ? 0xc500 : 0xc0a0), -5);
    EXPECT_EQ(value_of(1), type == ElementType::Float16 ? 0x1p-24 : 0x1p-133);
    EXPECT_TRUE(std::isinf(value_of(bits_of(1e39))));
    EXPECT_TRUE(std::isnan(value_of(bits_of(NAN))));
    for (uint16_t bits = 0; std::isfinite(value_of(bits + 1)); ++bits) {
      ASSERT_EQ(bits_of(value_of(bits)), bits);
      ASSERT_EQ(bits_of((value_of(bits) + value_of(bits + 1)) / 2), bits + bits % 2);
    }
  }
}

}  // namespace
}  // namespace ortolan::engine
