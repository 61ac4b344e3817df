#include "ops/ml/forest.h"

#include <cmath>

#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

void check_links(const Forest& forest) {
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
}

class TreeEnsemble final : public Operator {
 public:
  explicit TreeEnsemble(Forest forest) : Operator("TreeEnsemble"), forest_(std::move(forest)) {
    check_links(forest_);
    for (const Forest::Branch& branch : forest_.branches) {
      check(branch.feature >= 0, ErrorCode::InvalidGraph, "a tree tests the feature {}", branch.feature);
      features_ = std::max<int64_t>(features_, int64_t{branch.feature} + 1);
      is_uniform_ = is_uniform_ && branch.test == forest_.branches[0].test && branch.test <= Forest::kBelow;
    }
    for (const Forest::Vote& vote : forest_.votes)
      check(vote.target >= 0 && vote.target < forest_.targets, ErrorCode::InvalidGraph,
            "a leaf votes for the target {}, but there are {}", vote.target, forest_.targets);
    check(forest_.base.empty() || std::ssize(forest_.base) == forest_.targets, ErrorCode::InvalidGraph,
          "there are {} base values for {} targets", forest_.base.size(), forest_.targets);
  }

  void infer_types(Inference& node) const override { node.out().type = ElementType::Double; }

  void infer_shapes(Inference& node) const override {
    check(node.shape(0)[1].highest() >= static_cast<double>(features_),
          "the trees test {} features, but the input has the shape {}", features_, node.shape(0));
    node.out().shape = Dims{node.shape(0)[0], forest_.targets};
  }

  void run(Execution& node) const override {
    with_float_type(node.in(0).type, [&]<class T>(T) {
      node.team.for_ranges(node.in(0).shape[0], 40 * std::ssize(forest_.roots), [&](Range rows, int) {
        const auto run_with = [&](const auto& holds) { score<T>(node, rows, holds); };
        if (!is_uniform_ || forest_.branches.empty())
          return run_with([&](const Forest::Branch& b, double x) { return passes(b, x); });
        if (forest_.branches[0].test == Forest::kBelow)
          return run_with([](const Forest::Branch& b, double x) { return x < b.threshold; });
        run_with([](const Forest::Branch& b, double x) { return x <= b.threshold; });
      });
    });
  }

 private:
  bool passes(const Forest::Branch& branch, double x) const {
    switch (branch.test) {
      case Forest::kAtMost: return x <= branch.threshold;
      case Forest::kBelow: return x < branch.threshold;
      case Forest::kAtLeast: return x >= branch.threshold;
      case Forest::kAbove: return x > branch.threshold;
      case Forest::kEqual: return x == branch.threshold;
      case Forest::kUnequal: return x != branch.threshold;
      case Forest::kMember: break;
    }
    return !std::isnan(x) && std::ranges::binary_search(forest_.sets[static_cast<size_t>(branch.threshold)], x);
  }

  // Several walks go on at once, so that their loads overlap. Each row still merges its trees in order.
  template <class T, class Holds>
  void score(const Execution& node, Range rows, const Holds& holds) const {
    constexpr int64_t kWalks = 8;
    constexpr int64_t kBlockRows = 64;
    const int64_t trees = std::ssize(forest_.roots);
    const int64_t width = node.in(0).shape[1];
    const std::span scores =
        node.out().elements<double>().subspan(rows.begin * forest_.targets, rows.size() * forest_.targets);
    std::ranges::fill(scores, forest_.merge <= Forest::kSum ? 0 : NAN);
    for (int64_t block = 0; block < rows.size(); block += kBlockRows) {
      for (int64_t first = 0; first < trees; first += kWalks) {
        const int64_t walks = std::min(kWalks, trees - first);
        for (int64_t row = block; row < std::min(block + kBlockRows, rows.size()); ++row) {
          const T* x = node.in(0).as<T>() + (rows.begin + row) * width;
          Forest::Link at[kWalks];
          std::copy_n(&forest_.roots[first], walks, at);
          for (bool goes_on = true; std::exchange(goes_on, false);) {
            for (int64_t i = 0; i < walks; ++i) {
              if (at[i] < 0) continue;
              const Forest::Branch& branch = forest_.branches[at[i]];
              const double value = x[branch.feature];
              at[i] = branch.next[static_cast<int>(holds(branch, value)) |
                                  (static_cast<int>(branch.takes_missing) & static_cast<int>(std::isnan(value)))];
              goes_on = true;
            }
          }
          for (int64_t i = 0; i < walks; ++i) count_votes(forest_.leaves[~at[i]], &scores[row * forest_.targets]);
        }
      }
    }
    for (size_t i = 0; i < scores.size(); ++i) {
      if (forest_.merge > Forest::kSum && std::isnan(scores[i])) scores[i] = 0;
      if (forest_.merge == Forest::kMean) scores[i] /= static_cast<double>(std::max<int64_t>(trees, 1));
      if (!forest_.base.empty()) scores[i] += forest_.base[i % forest_.targets];
    }
  }

  void count_votes(Range votes, double* scores) const {
    for (int64_t v = votes.begin; v < votes.end; ++v) {
      const auto [target, weight] = forest_.votes[v];
      double& score = scores[target];
      score = forest_.merge <= Forest::kSum   ? score + weight
              : forest_.merge == Forest::kMin ? std::fmin(score, weight)
                                              : std::fmax(score, weight);
    }
  }

  Forest forest_;
  int64_t features_ = 0;
  bool is_uniform_ = true;
};

}  // namespace

OperatorPtr forest_operator(Forest forest) { return std::make_shared<TreeEnsemble>(std::move(forest)); }

}  // namespace ortolan::engine
