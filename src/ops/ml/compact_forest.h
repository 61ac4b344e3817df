#pragma once

#include <cmath>

#include "ops/ml/forest.h"

namespace ortolan::engine {

// A forest in which every test is `key > threshold`. Keys are integers in the order of the numbers of type T. A feature
// has one slot among a row's keys in which NaN is the lowest key, and one in which it is the highest.
template <class T>
struct CompactForest {
  using Key = std::conditional_t<std::is_same_v<T, float>, int32_t, int64_t>;

  // A walk goes on to next + (key > threshold). A leaf has slot 0, whose key is the lowest, and leads to itself. Its
  // threshold is the number of its first vote.
  struct Node {
    Key threshold;
    uint32_t slot;
    uint32_t next;
  };

  struct Slot {
    int32_t feature;
    Key missing;
  };

  struct Vote {
    double weight;
    int32_t target;
    bool is_last;
  };

  // Takes a checked forest.
  explicit CompactForest(const Forest& forest);

  void make_keys(const T* row, Key* keys) const;
  // Merges the votes of all trees into scores [rows, targets].
  void walk(const Key* keys, int64_t rows, double* scores) const;

  // The score that no vote has changed.
  double neutral() const { return merge <= Forest::kSum ? 0 : NAN; }

  void count_votes(int64_t first, double* scores) const {
    for (const Vote* vote = &votes[first];; ++vote) {
      double& score = scores[vote->target];
      score = merge <= Forest::kSum   ? score + vote->weight
              : merge == Forest::kMin ? std::fmin(score, vote->weight)
                                      : std::fmax(score, vote->weight);
      if (vote->is_last) return;
    }
  }

  std::vector<uint32_t> roots;
  LargeVector<Node> nodes;
  std::vector<Slot> slots;
  LargeVector<Vote> votes;
  int64_t targets;
  Forest::Merge merge;
};

}  // namespace ortolan::engine
