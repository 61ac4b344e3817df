#include "ops/ml/compact_forest.h"

#include <bit>
#include <unordered_map>

namespace ortolan::engine {
namespace {

template <class T>
auto key_of(T number) {
  using Key = typename CompactForest<T>::Key;
  const Key bits = std::bit_cast<Key>(number);
  return bits < 0 ? static_cast<Key>(std::numeric_limits<Key>::min() - bits) : bits;
}

// Turns each kind of test into comparisons of one kind.
template <class T>
class Splitter {
 public:
  using Key = typename CompactForest<T>::Key;
  using Link = Forest::Link;

  static constexpr Key kLowest = std::numeric_limits<Key>::min();
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  struct Split {
    Key threshold;
    uint32_t slot;
    Link next[2];
  };

  // A branch keeps its number. One that takes several splits adds the others at the end.
  Splitter(const Forest& forest, std::vector<typename CompactForest<T>::Slot>& slots)
      : splits(forest.branches.size()), slots_(slots) {
    slots.push_back({0, kLowest});
    for (size_t i = 0; i < forest.branches.size(); ++i) {
      const Split split = split_for(forest, forest.branches[i]);
      splits[i] = split;
    }
  }

  std::vector<Split> splits;

 private:
  // The key of the nearest T that is not above the number, and of the nearest that is not below it.
  static Key at_most(double number) {
    const T near = nearest(number);
    return key_of(near) - (near > number ? 1 : 0);
  }
  static Key at_least(double number) {
    const T near = nearest(number);
    return key_of(near) + (near < number ? 1 : 0);
  }
  static T nearest(double number) {
    constexpr double kLargest = std::numeric_limits<T>::max();
    return static_cast<T>(std::isinf(number) ? number : std::clamp(number, -kLargest, kLargest));
  }

  Split compare(int32_t feature, Key threshold, Link low, Link high, bool is_missing_high) {
    const auto [slot, is_new] = numbers_.try_emplace(int64_t{feature} * 2 + is_missing_high, slots_.size());
    if (is_new) slots_.push_back({feature, is_missing_high ? kHighest : kLowest});
    return {threshold, slot->second, {low, high}};
  }

  Link add(const Split& split) {
    check(splits.size() < INT32_MAX / 2, ErrorCode::InvalidGraph, "the trees have more than {} tests", INT32_MAX / 2);
    splits.push_back(split);
    return static_cast<Link>(splits.size() - 1);
  }

  // A binary search through sorted members, of which there is at least one.
  Split search(int32_t feature, std::span<const double> members, Link no, Link yes, bool takes_missing) {
    if (members.size() == 1) {
      const Link unless_above = add(compare(feature, at_most(members[0]), yes, no, !takes_missing));
      return compare(feature, at_least(members[0]) - 1, no, unless_above, takes_missing);
    }
    const size_t half = members.size() / 2;
    const Link low = add(search(feature, members.first(half), no, yes, takes_missing));
    const Link high = add(search(feature, members.subspan(half), no, yes, takes_missing));
    return compare(feature, at_most(members[half - 1]), low, high, false);
  }

  Split split_for(const Forest& forest, const Forest::Branch& branch) {
    const auto [no, yes] = branch.next;
    const double& bound = branch.threshold;
    const bool takes_missing = branch.takes_missing;
    const std::span<const double> members =
        branch.test == Forest::kMember ? forest.sets[static_cast<size_t>(bound)] : std::span(&bound, 1);
    if (members.empty() || std::isnan(bound))
      return compare(branch.feature, kHighest - 1, branch.test == Forest::kUnequal ? yes : no, yes, takes_missing);
    switch (branch.test) {
      case Forest::kAtMost: return compare(branch.feature, at_most(bound), yes, no, !takes_missing);
      case Forest::kBelow: return compare(branch.feature, at_least(bound) - 1, yes, no, !takes_missing);
      case Forest::kAtLeast: return compare(branch.feature, at_least(bound) - 1, no, yes, takes_missing);
      case Forest::kAbove: return compare(branch.feature, at_most(bound), no, yes, takes_missing);
      case Forest::kUnequal: return search(branch.feature, members, yes, no, false);
      default: return search(branch.feature, members, no, yes, takes_missing);
    }
  }

  std::vector<typename CompactForest<T>::Slot>& slots_;
  std::unordered_map<int64_t, uint32_t> numbers_;
};

}  // namespace

template <class T>
CompactForest<T>::CompactForest(const Forest& forest) : targets(forest.targets), merge(forest.merge) {
  std::vector<Key> first_votes;
  first_votes.reserve(forest.leaves.size());
  votes.reserve(std::max(forest.votes.size(), forest.leaves.size()));
  for (const Range leaf : forest.leaves) {
    first_votes.push_back(static_cast<Key>(votes.size()));
    for (int64_t i = leaf.begin; i < leaf.end; ++i)
      votes.push_back({forest.votes[i].weight, static_cast<int32_t>(forest.votes[i].target), false});
    if (leaf.size() == 0) votes.push_back({neutral(), 0, false});
    votes.back().is_last = true;
  }
  // The two children of split n are the nodes 2n and 2n + 1. The roots follow.
  const Splitter<T> splitter(forest, slots);
  nodes.reserve(2 * splitter.splits.size() + forest.roots.size());
  const auto add_node = [&](Forest::Link link) {
    const auto own = static_cast<uint32_t>(nodes.size());
    nodes.push_back(link < 0 ? Node{first_votes[~link], 0, own}
                             : Node{splitter.splits[link].threshold, splitter.splits[link].slot, 2U * link});
    return own;
  };
  for (const auto& split : splitter.splits) std::ranges::for_each(split.next, add_node);
  std::ranges::transform(forest.roots, std::back_inserter(roots), add_node);
}

template <class T>
void CompactForest<T>::make_keys(const T* row, Key* keys) const {
  keys[0] = slots[0].missing;
  for (size_t i = 1, count = slots.size(); i < count; ++i) {
    const T number = row[slots[i].feature];
    keys[i] = std::isnan(number) ? slots[i].missing : key_of(number);
  }
}

// Many walks go on at once and without a branch, so that their loads overlap. Those that have ended drop out.
template <class T>
void CompactForest<T>::walk(const Key* keys, int64_t rows, double* scores) const {
  constexpr size_t kWalks = 64;
  const Node* const all = nodes.data();
  for (size_t first = 0, count = 0; first < roots.size(); first += count) {
    count = roots.size() - first < 2 * kWalks ? roots.size() - first : kWalks;
    for (int64_t row = 0; row < rows; ++row) {
      const Key* own = keys + row * std::ssize(slots);
      const auto step = [&](uint32_t at) { return all[at].next + (own[all[at].slot] > all[at].threshold ? 1 : 0); };
      struct Walk {
        uint32_t tree;
        uint32_t at;
      };
      Walk walks[2 * kWalks];
      Key first_votes[2 * kWalks];
      for (uint32_t i = 0; i < count; ++i) walks[i] = {i, step(step(step(roots[first + i])))};
      for (size_t left = count; left > 0;) {
        size_t kept = 0;
        for (size_t i = 0; i < left; ++i) {
          const auto [tree, at] = walks[i];
          const Node node = all[at];
          const uint32_t next = node.next + (own[node.slot] > node.threshold ? 1 : 0);
          __builtin_prefetch(all + next);
          first_votes[tree] = node.threshold;
          walks[kept] = {tree, next};
          kept += node.slot != 0;
        }
        left = kept;
      }
      for (size_t i = 0; i < count; ++i) __builtin_prefetch(&votes[first_votes[i]]);
      for (size_t i = 0; i < count; ++i) count_votes(first_votes[i], scores + row * targets);
    }
  }
}

template struct CompactForest<float>;
template struct CompactForest<double>;

}  // namespace ortolan::engine
