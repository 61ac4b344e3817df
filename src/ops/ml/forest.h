#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// Decision trees, in one form for all the operators that state them.
struct Forest {
  enum Test : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  enum Merge { kMean, kSum, kMin, kMax };

  // The number of a branch, or the complement of the number of a leaf.
  using Link = int32_t;

  struct Branch {
    double threshold;  // for kMember, the number of a set
    int32_t feature;
    Test test;
    bool takes_missing;
    Link next[2];  // if the test fails, and if it holds
  };

  struct Vote {
    int64_t target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<std::vector<double>> sets;  // sorted
  std::vector<Range> leaves;              // of votes
  std::vector<Vote> votes;
  int64_t targets = 1;
  Merge merge = kSum;
  std::vector<double> base;  // added to each target's result, or empty
};

// From [rows, features] to [rows, targets], both of `type`: float32 or float64. Sums are float64. Fails for a link that
// leads nowhere or in a circle.
OperatorPtr forest_operator(const Forest& forest, ElementType type);

}  // namespace ortolan::engine
