#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <random>
#include <span>

#include "kernels/dispatch.h"

namespace ortolan::engine {

// Elements that end right before a page that faults, so that a kernel which goes past them crashes.
template <class T>
class FencedArray : public std::span<T> {
 public:
  explicit FencedArray(int64_t count) : bytes_((count * sizeof(T) / kPage + 2) * kPage) {
    mapping_ = static_cast<char*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + bytes_ - kPage, kPage, PROT_NONE);
    std::span<T>::operator=({reinterpret_cast<T*>(mapping_ + bytes_ - kPage) - count, static_cast<size_t>(count)});
  }
  // Floats lie between -1 and 1, and integers anywhere.
  FencedArray(int64_t count, std::mt19937& random) : FencedArray(count) {
    for (T& value : *this)
      value = std::is_integral_v<T> ? static_cast<T>(random())
                                    : static_cast<T>(std::uniform_real_distribution<float>(-1, 1)(random));
  }
  ~FencedArray() { munmap(mapping_, bytes_); }
  FencedArray(const FencedArray&) = delete;
  FencedArray& operator=(const FencedArray&) = delete;

 private:
  static constexpr size_t kPage = 64 << 10;

  size_t bytes_;
  char* mapping_;
};

using Fenced = FencedArray<float>;

// Runs once for each instruction set that this processor has.
class KernelTest : public testing::TestWithParam<const Kernels*> {
 protected:
  int64_t between(int64_t low, int64_t high) { return std::uniform_int_distribution<int64_t>(low, high)(random); }
  bool coin() { return between(0, 1) == 1; }

  const Kernels& k = *GetParam();
  std::mt19937 random{7};  // NOLINT(bugprone-random-generator-seed)
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ORTOLAN_KERNEL_SUITE(suite)                                         \
  using suite = KernelTest;                                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(available_kernels()), \
                           [](const auto& test) { return test.param->name; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace ortolan::engine
