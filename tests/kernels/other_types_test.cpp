#include <cstring>

#include "base/integers.h"
#include "support.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// The last `count` elements before the fence.
template <class T>
T* tail(const Fenced& memory, int64_t count) {
  return reinterpret_cast<T*>(memory.data() + memory.size()) - count;
}

ORTOLAN_KERNEL_SUITE(OtherTypes);

TEST_P(OtherTypes, IntegerProductsAreExact) {
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t rows = between(1, 11), columns = between(1, 2 * k.lanes), depth = between(0, 41), width = 2 * k.lanes;
    const Fenced a_memory(rows * depth), b_memory(round_up(depth, 2) * width), c_memory(rows * columns);
    auto* a = tail<int16_t>(a_memory, rows * depth);
    auto* b = tail<int16_t>(b_memory, round_up(depth, 2) * width);
    auto* c = tail<int32_t>(c_memory, rows * columns);
    const auto b_at = [&](int64_t i, int64_t column) -> int16_t& { return b[(i / 2 * width + column) * 2 + i % 2]; };
    std::generate_n(a, rows * depth, [&] { return between(-255, 255); });
    for (int64_t i = 0; i < depth * columns; ++i)
      b_at(i / columns, i % columns) = static_cast<int16_t>(between(-255, 255));
    k.multiply_integers({rows, columns, depth, a, depth, b, c, columns});
    for (int64_t at = 0; at < rows * columns; ++at) {
      int32_t sum = 0;
      for (int64_t i = 0; i < depth; ++i) sum += a[at / columns * depth + i] * b_at(i, at % columns);
      ASSERT_EQ(c[at], sum);
    }
  }
}

TEST_P(OtherTypes, ConversionsMatchThePlainOnes) {
  for (const auto& [storage, type] :
       {std::pair(Storage::Float16, ElementType::Float16), std::pair(Storage::BFloat16, ElementType::BFloat16),
        std::pair(Storage::Int8, ElementType::Int8), std::pair(Storage::Uint8, ElementType::Uint8),
        std::pair(Storage::Int16, ElementType::Int16), std::pair(Storage::Int32, ElementType::Int32)}) {
    for (int trial = 0; trial < 500; ++trial) {
      const int64_t count = between(1, 70);
      const int64_t bytes = count * element_size(type);
      const Fenced floats(count, random), memory(count);
      for (float& x : floats) x = std::ldexp(x, static_cast<int>(between(-30, 30)));
      auto* narrowed = tail<std::byte>(memory, bytes);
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
