#include <cstring>

#include "support.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

ORTOLAN_KERNEL_SUITE(Conversions);

TEST_P(Conversions, MatchThePlainOnes) {
  for (const auto& [storage, type] :
       {std::pair(Storage::Float16, ElementType::Float16), std::pair(Storage::BFloat16, ElementType::BFloat16),
        std::pair(Storage::Int8, ElementType::Int8), std::pair(Storage::Uint8, ElementType::Uint8),
        std::pair(Storage::Int16, ElementType::Int16), std::pair(Storage::Int32, ElementType::Int32)}) {
    for (int trial = 0; trial < 500; ++trial) {
      const int64_t count = between(1, 70);
      const int64_t bytes = count * element_size(type);
      const Fenced floats(count, random);
      const FencedArray<std::byte> memory(bytes);
      for (float& x : floats) x = std::ldexp(x, static_cast<int>(between(-30, 30)));
      std::byte* narrowed = memory.data();
      const Tensor wanted = make_tensor<double>(type, {count}, std::vector<double>(floats.begin(), floats.end()));
      k.from_floats(storage, floats.data(), count, narrowed);
      ASSERT_EQ(std::memcmp(narrowed, wanted.data, bytes), 0) << to_text(type);
      k.to_floats(storage, narrowed, count, floats.data());
      ASSERT_TRUE(std::ranges::equal(floats, to_vector<float>(wanted))) << to_text(type);
    }
  }
}

}  // namespace
}  // namespace ortolan::engine
