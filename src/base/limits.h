#pragma once

#include <cstddef>
#include <cstdint>

// Every limit that a user can meet. docs/compatibility.md repeats them.
namespace ortolan::engine::limits {

inline constexpr size_t kRank = 64;

// No address space is larger, and byte counts and strides below it cannot overflow.
inline constexpr int64_t kElements = int64_t{1} << 48;

// Kernel sizes, strides, dilations and pads of a sliding window.
inline constexpr int64_t kWindowAttribute = int64_t{1} << 24;

// Graphs within attributes, calls within functions, and types within types.
inline constexpr int kNesting = 64;

// Constant folding leaves a node alone if its result outgrows four times its inputs by more than this.
inline constexpr int64_t kFoldingGrowthBytes = int64_t{4} << 20;

// Constant folding makes no more than this in a session, beyond 16 times its constants.
inline constexpr int64_t kFoldedBytes = int64_t{256} << 20;

// The nodes of a model once its functions are expanded.
inline constexpr int64_t kNodes = 10'000'000;

// A sparse initializer, once its zeros are spelled out.
inline constexpr int64_t kSparseBytes = int64_t{4} << 30;

inline constexpr int64_t kBeams = 1024;

inline constexpr int kThreads = 1024;

}  // namespace ortolan::engine::limits
