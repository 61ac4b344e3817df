#include "ops/ml/forest.h"

#include <mutex>

#include "kernels/trees.h"
#include "ops/ml/forest_scan.h"

namespace ortolan::engine {
namespace {

void check_forest(const Forest& forest) {
  const auto check_link = [&](Forest::Link link) {
    check(link >= 0 ? link < std::ssize(forest.branches) : ~link < std::ssize(forest.leaves), ErrorCode::InvalidGraph,
          "a tree refers to the {} {}, which does not exist", link >= 0 ? "node" : "leaf", link >= 0 ? link : ~link);
  };
  std::ranges::for_each(forest.roots, check_link);
  // Branches are taken away once nothing leads to them. Only a circle is left over.
  std::vector<int64_t> parents(forest.branches.size());
  for (const Forest::Branch& branch : forest.branches) {
    for (const Forest::Link link : branch.next) {
      check_link(link);
      if (link >= 0) ++parents[link];
    }
  }
  std::vector<size_t> free;
  for (size_t i = 0; i < parents.size(); ++i) {
    if (parents[i] == 0) free.push_back(i);
  }
  for (size_t done = 0; done < free.size(); ++done) {
    for (const Forest::Link link : forest.branches[free[done]].next) {
      if (link >= 0 && --parents[link] == 0) free.push_back(link);
    }
  }
  check(free.size() == parents.size(), ErrorCode::InvalidGraph, "a tree has a cycle");

  for (const Forest::Branch& branch : forest.branches)
    check(branch.feature >= 0, ErrorCode::InvalidGraph, "a tree tests the feature {}", branch.feature);
  for (const Forest::Vote& vote : forest.votes) {
    check(vote.target >= 0 && vote.target < forest.targets, ErrorCode::InvalidGraph,
          "a leaf votes for the target {}, but there are {}", vote.target, forest.targets);
  }
  check(forest.base.empty() || std::ssize(forest.base) == forest.targets, ErrorCode::InvalidGraph,
        "there are {} base values for {} targets", forest.base.size(), forest.targets);
}

template <class T>
class TreeEnsemble final : public Operator {
 public:
  explicit TreeEnsemble(const Forest& forest) : Operator("TreeEnsemble"), trees_(forest), base_(forest.base) {
    for (const Forest::Branch& branch : forest.branches)
      features_ = std::max<int64_t>(features_, int64_t{branch.feature} + 1);
  }

  void infer_shapes(Inference& node) const override {
    check(node.shape(0)[1].highest() >= static_cast<double>(features_),
          "the trees test {} features, but the input has the shape {}", features_, node.shape(0));
    node.out().shape = Dims{node.shape(0)[0], trees_.targets};
  }

  // Each row merges its trees in their order, whichever way it goes through them.
  void run(Execution& node) const override {
    const int64_t rows = node.in(0).shape[0];
    const ForestScan* scan = rows >= kFewestScanned ? this->scan() : nullptr;
    const int64_t most_rows =
        std::min(rows, scan ? kScannedRows : std::clamp<int64_t>(rows / (2 * node.team.size()), 1, kWalkedRows));
    const int64_t slots = std::ssize(trees_.slots);
    const int members = node.team.size();
    const PerMember<Key> keys = node.scratch.take_for_each<Key>(members, most_rows * slots);
    const PerMember<double> scores =
        node.scratch.take_for_each<double>(members, checked_mul(most_rows, trees_.targets));
    const PerMember<int8_t> ranks =
        scan ? node.scratch.take_for_each<int8_t>(members, kScannedRows * scan->most_columns()) : PerMember<int8_t>();
    node.team.for_ranges(ceil_div(rows, most_rows), most_rows * (scan ? 6 : 30) * std::ssize(trees_.roots),
                         [&](Range blocks, int member) {
                           for (int64_t first = blocks.begin * most_rows;
                                first < std::min(blocks.end * most_rows, rows); first += most_rows) {
                             const int64_t count = std::min(most_rows, rows - first);
                             const int64_t width = node.in(0).shape[1];
                             for (int64_t row = 0; row < count; ++row)
                               trees_.make_keys(node.in(0).as<T>() + (first + row) * width, keys[member] + row * slots);
                             const std::span own(scores[member], count * trees_.targets);
                             std::ranges::fill(own, trees_.neutral());
                             if constexpr (std::is_same_v<T, float>) {
                               if (scan) scan->score(keys[member], count, ranks[member], own.data());
                             }
                             if (scan == nullptr) trees_.walk(keys[member], count, own.data());
                             finish(own, node.out().as<T>() + first * trees_.targets);
                           }
                         });
    node.method = scan ? "scan" : "walk";
  }

 private:
  using Key = typename CompactForest<T>::Key;

  static constexpr int64_t kFewestScanned = 24;
  static constexpr int64_t kWalkedRows = 256;

  // Made for the first batch. Null if the trees are too large for it.
  const ForestScan* scan() const {
    if constexpr (std::is_same_v<T, float>) {
      const std::scoped_lock lock(mutex_);
      if (!has_tried_scan_) scan_ = ForestScan::of(trees_);
      has_tried_scan_ = true;
    }
    return scan_ ? &*scan_ : nullptr;
  }

  void finish(std::span<const double> scores, T* out) const {
    for (size_t i = 0, target = 0; i < scores.size();
         ++i, target = std::cmp_equal(target + 1, trees_.targets) ? 0 : target + 1) {
      double score = trees_.merge > Forest::kSum && std::isnan(scores[i]) ? 0 : scores[i];
      if (trees_.merge == Forest::kMean) score /= static_cast<double>(std::max<size_t>(trees_.roots.size(), 1));
      out[i] = static_cast<T>(base_.empty() ? score : score + base_[target]);
    }
  }

  CompactForest<T> trees_;
  std::vector<double> base_;
  int64_t features_ = 0;
  mutable std::mutex mutex_;
  mutable bool has_tried_scan_ = false;
  mutable std::optional<ForestScan> scan_;
};

}  // namespace

OperatorPtr forest_operator(const Forest& forest, ElementType type) {
  check_forest(forest);
  if (type == ElementType::Double) return std::make_shared<TreeEnsemble<double>>(forest);
  return std::make_shared<TreeEnsemble<float>>(forest);
}

}  // namespace ortolan::engine
