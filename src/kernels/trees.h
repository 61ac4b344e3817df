#pragma once

#include <cstdint>

// The arguments of the kernels that take many rows through a small tree at once. Each row has a byte for its state.
namespace ortolan::engine {

inline constexpr int64_t kScannedRows = 256;

// Up to 255 rising thresholds, padded with the highest integer to a multiple of 16 that is longer than they are. In
// front of them stand 16 pivots: the last of each 16 thresholds, padded likewise.
inline constexpr int kRankPivots = 16;

// Rows in this state go on to next[1] if their rank is above the threshold, and otherwise to next[0].
struct TreeStep {
  uint32_t ranks;  // where the feature's ranks start
  int8_t threshold;
  int8_t state;
  int8_t next[2];
};

}  // namespace ortolan::engine
