#pragma once

#include "kernels/trees.h"
#include "ops/ml/compact_forest.h"

namespace ortolan::engine {

// For a batch, it is faster to apply every test of a small tree to all rows, a byte each, than to walk it row by row.
// Keys become ranks among the thresholds of a group of trees.
class ForestScan {
 public:
  // Empty if a tree is too large. The forest must outlive the result.
  static std::optional<ForestScan> of(const CompactForest<float>& forest);

  int64_t most_columns() const { return most_columns_; }

  // Like CompactForest::walk, for up to kScannedRows. `ranks` is room for that many of each column.
  void score(const int32_t* keys, int64_t rows, int8_t* ranks, double* scores) const;

 private:
  struct Tree {
    std::vector<TreeStep> steps;
    // By the state in which a row ends. A tree that only adds to one target has weights.
    std::vector<int32_t> first_votes;
    std::vector<double> weights;
    int32_t target = -1;
  };

  struct Column {
    uint32_t slot;
    std::vector<int32_t> table;
  };

  struct Group {
    std::vector<Column> columns;
    std::vector<Tree> trees;
  };

  class Builder;

  explicit ForestScan(const CompactForest<float>& forest) : forest_(&forest) {}

  void count_votes(std::span<const Tree> trees, const uint8_t (*states)[kScannedRows], int64_t rows,
                   double* scores) const;

  const CompactForest<float>* forest_;
  std::vector<Group> groups_;
  int64_t most_columns_ = 0;
};

}  // namespace ortolan::engine
