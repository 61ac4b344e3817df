#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

namespace ortolan::engine {

// A vector of plain values that needs no allocation up to N of them. Shapes are made on every run.
template <class T, size_t N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVector() = default;
  explicit SmallVector(size_t count, T value = T()) { resize(count, value); }
  SmallVector(std::initializer_list<T> items) { assign(items.begin(), items.end()); }
  template <std::forward_iterator It>
  SmallVector(It first, It last) {
    assign(first, last);
  }
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { *this = std::move(other); }
  ~SmallVector() = default;

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (heap_ || other.heap_) {
      assign(other.begin(), other.end());
    } else {
      local_ = other.local_;
      size_ = other.size_;
    }
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    local_ = other.local_;
    heap_ = std::move(other.heap_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
    return *this;
  }

  T* data() { return heap_ ? heap_.get() : local_.data(); }
  const T* data() const { return heap_ ? heap_.get() : local_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  T& back() { return data()[size_ - 1]; }
  const T& back() const { return data()[size_ - 1]; }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }

  void push_back(T value) {
    reserve(size_ + 1);
    data()[size_++] = value;
  }

  void resize(size_t count, T value = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data()[i] = value;
    size_ = static_cast<uint32_t>(count);
  }

  void insert(size_t position, T value) {
    push_back(value);
    std::rotate(begin() + position, end() - 1, end());
  }

  void erase(size_t position) {
    std::copy(begin() + position + 1, end(), begin() + position);
    pop_back();
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    // With a predicate it stays inline. A call to memcmp would take longer than the comparison.
    return std::ranges::equal(a, b, [](const T& x, const T& y) { return x == y; });
  }

 private:
  template <class It>
  void assign(It first, It last) {
    const auto count = static_cast<size_t>(std::distance(first, last));
    reserve(count);
    std::copy(first, last, data());
    size_ = static_cast<uint32_t>(count);
  }

  void reserve(size_t count) {
    if (count > capacity_) grow(count);
  }

  [[gnu::noinline]] void grow(size_t count) {
    auto larger = std::make_unique<T[]>(2 * count);
    std::copy(begin(), end(), larger.get());
    heap_ = std::move(larger);
    capacity_ = static_cast<uint32_t>(2 * count);
  }

  std::array<T, N> local_{};
  std::unique_ptr<T[]> heap_;
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
};

}  // namespace ortolan::engine
