#include "ops/ml/forest_scan.h"

#include <map>
#include <set>

#include "kernels/dispatch.h"

namespace ortolan::engine {
namespace {

// With more, a walk is faster. A rank then also fits a byte.
constexpr size_t kMostTests = 255;
// The trees whose weights a row adds up in a register.
constexpr size_t kBatch = 4;

}  // namespace

class ForestScan::Builder {
 public:
  using Node = CompactForest<float>::Node;

  explicit Builder(const CompactForest<float>& forest) : forest_(forest), scan_(forest) {}

  std::optional<ForestScan> build() {
    for (const uint32_t root : forest_.roots) {
      std::vector<Node> tests;
      std::set<uint32_t> seen;
      if (!list_tests(forest_.nodes[root], seen, tests)) return std::nullopt;
      std::ranges::reverse(tests);
      if (!has_room_for(tests)) close_group();
      for (const Node& test : tests) thresholds_[test.slot].insert(test.threshold);
      pending_.emplace_back(forest_.nodes[root], std::move(tests));
    }
    close_group();
    return std::move(scan_);
  }

 private:
  // Each after all that it leads to. A test is known by its children.
  bool list_tests(const Node& node, std::set<uint32_t>& seen, std::vector<Node>& tests) const {
    if (node.slot == 0 || !seen.insert(node.next).second) return true;
    if (seen.size() > kMostTests || !list_tests(forest_.nodes[node.next], seen, tests) ||
        !list_tests(forest_.nodes[node.next + 1], seen, tests))
      return false;
    tests.push_back(node);
    return true;
  }

  bool has_room_for(const std::vector<Node>& tests) const {
    std::map<uint32_t, size_t> added;
    return std::ranges::all_of(tests, [&](const Node& test) {
      const auto known = thresholds_.find(test.slot);
      return known == thresholds_.end() || known->second.contains(test.threshold) ||
             known->second.size() + ++added[test.slot] <= kMostTests;
    });
  }

  void close_group() {
    Group& group = scan_.groups_.emplace_back();
    for (const auto& [slot, thresholds] : thresholds_) {
      std::vector<int32_t> table(kRankPivots + round_up(std::ssize(thresholds) + 1, 16), INT32_MAX);
      std::ranges::copy(thresholds, table.begin() + kRankPivots);
      for (size_t last = kRankPivots + 15, pivot = 0; last < table.size(); last += 16) table[pivot++] = table[last];
      group.columns.push_back({slot, std::move(table)});
    }
    for (const auto& [root, tests] : pending_) group.trees.push_back(make_tree(root, tests, group.columns));
    // Each target still gets its votes in order.
    if (std::ranges::none_of(group.trees, [](const Tree& tree) { return tree.target < 0; }))
      std::ranges::stable_sort(group.trees, {}, &Tree::target);
    scan_.most_columns_ = std::max(scan_.most_columns_, std::ssize(group.columns));
    thresholds_.clear();
    pending_.clear();
  }

  // A test's state is free again after it, and it takes at most two new ones, so 255 tests need at most 256.
  Tree make_tree(const Node& root, const std::vector<Node>& tests, const std::vector<Column>& columns) const {
    Tree tree;
    std::vector<int> free;
    std::map<std::pair<bool, uint32_t>, int> states;
    const auto state_of = [&](const Node& node) {
      const bool is_leaf = node.slot == 0;
      const auto [entry, is_new] = states.try_emplace({is_leaf, is_leaf ? node.threshold : node.next},
                                                      free.empty() ? tree.first_votes.size() : free.back());
      if (is_new) free.empty() ? tree.first_votes.push_back(-1) : free.pop_back();
      if (is_leaf) tree.first_votes[entry->second] = node.threshold;
      return entry->second;
    };
    state_of(root);
    for (const Node& test : tests) {
      const auto column = std::ranges::lower_bound(columns, test.slot, {}, &Column::slot);
      const auto sorted = std::span(column->table).subspan(kRankPivots);
      const int state = free.emplace_back(state_of(test));
      const int low = state_of(forest_.nodes[test.next]);
      tree.steps.push_back(
          {static_cast<uint32_t>((column - columns.begin()) * kScannedRows),
           static_cast<int8_t>(std::ranges::lower_bound(sorted, test.threshold) - sorted.begin() - 128),
           static_cast<int8_t>(state),
           {static_cast<int8_t>(low), static_cast<int8_t>(state_of(forest_.nodes[test.next + 1]))}});
    }
    use_weights(tree);
    return tree;
  }

  void use_weights(Tree& tree) const {
    std::vector<double> weights;
    std::set<int32_t> targets;
    for (const int32_t first : tree.first_votes) {
      weights.push_back(first < 0 ? 0 : forest_.votes[first].weight);
      if (first >= 0) targets.insert(forest_.votes[first].is_last ? forest_.votes[first].target : -1);
    }
    if (forest_.merge > Forest::kSum || targets.size() != 1) return;
    tree.target = *targets.begin();
    tree.weights = std::move(weights);
  }

  const CompactForest<float>& forest_;
  ForestScan scan_;
  std::map<uint32_t, std::set<int32_t>> thresholds_;
  std::vector<std::pair<Node, std::vector<Node>>> pending_;
};

std::optional<ForestScan> ForestScan::of(const CompactForest<float>& forest) { return Builder(forest).build(); }

void ForestScan::score(const int32_t* keys, int64_t rows, int8_t* ranks, double* scores) const {
  const Kernels& k = kernels();
  uint8_t states[kBatch][kScannedRows];
  for (const Group& group : groups_) {
    for (size_t i = 0; i < group.columns.size(); ++i)
      k.rank_keys(keys + group.columns[i].slot, std::ssize(forest_->slots), rows, group.columns[i].table.data(),
                  ranks + i * kScannedRows);
    for (size_t first = 0; first < group.trees.size(); first += kBatch) {
      const std::span batch = std::span(group.trees).subspan(first, std::min(kBatch, group.trees.size() - first));
      for (size_t i = 0; i < batch.size(); ++i)
        k.scan_tree(batch[i].steps.data(), std::ssize(batch[i].steps), ranks, rows, states[i]);
      count_votes(batch, states, rows, scores);
    }
  }
}

void ForestScan::count_votes(std::span<const Tree> trees, const uint8_t (*states)[kScannedRows], int64_t rows,
                             double* scores) const {
  const int64_t targets = forest_->targets;
  if (trees[0].target >= 0 && std::ranges::count(trees, trees[0].target, &Tree::target) == kBatch) {
    const double* weights[kBatch];
    for (size_t i = 0; i < kBatch; ++i) weights[i] = trees[i].weights.data();
    double* score = scores + trees[0].target;
    for (int64_t row = 0; row < rows; ++row, score += targets) {
      double sum = *score;
#pragma GCC unroll 8
      for (size_t i = 0; i < kBatch; ++i) sum += weights[i][states[i][row]];
      *score = sum;
    }
    return;
  }
  for (size_t i = 0; i < trees.size(); ++i) {
    for (int64_t row = 0; row < rows; ++row)
      forest_->count_votes(trees[i].first_votes[states[i][row]], scores + row * targets);
  }
}

}  // namespace ortolan::engine
