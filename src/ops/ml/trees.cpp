#include <cmath>
#include <unordered_set>

#include "ops/elementwise/cast.h"
#include "ops/ml/forest.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"
#include "tensor/widen.h"

// Reads the attributes of the three tree operators into a Forest.
namespace ortolan::engine {
namespace {

// From a list of floats, or from the tensor that may stand in for it.
std::vector<double> numbers_of(const Lowering& node, const std::string& attribute) {
  if (const auto* tensor = node.find<Tensor>(attribute + "_as_tensor")) return to_vector<double>(*tensor);
  const auto floats = node.get_or<std::vector<float>>(attribute);
  return {floats.begin(), floats.end()};
}

template <class List>
List sized(List list, size_t size, std::string_view attribute) {
  check(list.size() == size, ErrorCode::InvalidGraph, "{} has {} entries, but must have {}", attribute, list.size(),
        size);
  return list;
}

Integers integers_of(const Lowering& node, const std::string& attribute, size_t size) {
  return sized(node.get_or<Integers>(attribute), size, attribute);
}

Integers missing_value_flags(const Lowering& node, size_t size) {
  const std::string attribute = "nodes_missing_value_tracks_true";
  return node.get_or<Integers>(attribute).empty() ? Integers(size) : integers_of(node, attribute, size);
}

int32_t index_from(int64_t value) {
  check(value >= 0 && value < INT32_MAX, ErrorCode::InvalidGraph, "the index {} in a tree is out of range", value);
  return static_cast<int32_t>(value);
}

// The older operators name each node by a tree and a number within it. `prefix` starts the names of the leaves'
// attributes.
Forest read_named_nodes(const Lowering& node, const std::string& prefix) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto& modes = node.get<std::vector<std::string>>("nodes_modes");
  const size_t count = index_from(std::ssize(modes));
  const auto list = [&](const std::string& name) { return integers_of(node, "nodes_" + name, count); };
  const Integers trees = list("treeids"), names = list("nodeids"), features = list("featureids"),
                 missing = missing_value_flags(node, count);
  const Integers children[] = {list("falsenodeids"), list("truenodeids")};
  const std::vector<double> thresholds = sized(numbers_of(node, "nodes_values"), count, "nodes_values");

  Forest forest;
  std::unordered_map<int64_t, Forest::Link> links;
  const auto key = [](int64_t tree, int64_t name) { return int64_t{index_from(tree)} << 32 | index_from(name); };
  const auto link_to = [&](int64_t tree, int64_t name) {
    const auto found = links.find(key(tree, name));
    check(found != links.end(), ErrorCode::InvalidGraph, "tree {} has no node {}", tree, name);
    return found->second;
  };
  links.reserve(count);
  std::unordered_set<int64_t> seen_trees;
  for (int32_t i = 0, branches = 0; std::cmp_less(i, count); ++i) {
    const Forest::Link link = modes[i] == "LEAF" ? ~(i - branches) : branches++;
    check(links.emplace(key(trees[i], names[i]), link).second, ErrorCode::InvalidGraph, "tree {} has the node {} twice",
          trees[i], names[i]);
    if (seen_trees.insert(trees[i]).second) forest.roots.push_back(link);
  }
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const size_t test = std::ranges::find(kModes, modes[i]) - kModes;
    check(test < std::size(kModes), ErrorCode::InvalidGraph, "there is no node mode {}", quote(modes[i]));
    forest.branches.push_back({thresholds[i],
                               index_from(features[i]),
                               static_cast<Forest::Test>(test),
                               missing[i] != 0,
                               {link_to(trees[i], children[0][i]), link_to(trees[i], children[1][i])}});
  }

  const std::vector<double> weights = numbers_of(node, prefix + "_weights");
  const auto of_votes = [&](const std::string& name) { return integers_of(node, prefix + name, weights.size()); };
  const Integers voting_trees = of_votes("_treeids"), voting_nodes = of_votes("_nodeids"), targets = of_votes("_ids");
  std::vector<std::pair<Forest::Link, size_t>> by_leaf;
  for (size_t i = 0; i < weights.size(); ++i) {
    // Old converters also give weights to inner nodes, where they never count.
    if (const Forest::Link link = link_to(voting_trees[i], voting_nodes[i]); link < 0) by_leaf.emplace_back(~link, i);
  }
  std::ranges::sort(by_leaf);
  forest.leaves.resize(count - forest.branches.size());
  for (const auto& [leaf, i] : by_leaf) {
    Range& votes = forest.leaves[leaf];
    if (votes.size() == 0) votes.begin = std::ssize(forest.votes);
    forest.votes.push_back({targets[i], weights[i]});
    votes.end = std::ssize(forest.votes);
  }
  forest.base = numbers_of(node, "base_values");
  return forest;
}

Value* scores_of(Lowering& node, const Forest& forest) {
  Value* x = feature_rows(node);
  return node.add(forest_operator(forest, x->fact.type), {x});
}

void lower_regressor(Lowering& node) {
  Forest forest = read_named_nodes(node, "target");
  forest.targets = node.count("n_targets", 1);
  forest.merge = std::array{Forest::kSum, Forest::kMean, Forest::kMin,
                            Forest::kMax}[node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  node.finish({cast(node, transformed(node, scores_of(node, forest), post_transform_of(node)), ElementType::Float)});
}

void lower_classifier(Lowering& node) {
  Forest forest = read_named_nodes(node, "class");
  forest.targets = class_labels(node).count();
  const PostTransform transform = post_transform_of(node);
  // For two classes, converters write only the second one's score, whichever number they give it.
  const bool has_one_score = forest.targets == 2 && std::ranges::all_of(forest.votes, [&](const Forest::Vote& vote) {
                               return vote.target == forest.votes[0].target;
                             });
  const bool is_probability =
      (transform == PostTransform::None || transform == PostTransform::Probit) &&
      std::ranges::none_of(forest.votes, [](const Forest::Vote& vote) { return vote.weight < 0; });
  if (has_one_score) {
    if (forest.base.size() == 2 && !forest.votes.empty())
      forest.base = {forest.base[forest.votes[0].target == 1 ? 1 : 0]};
    for (Forest::Vote& vote : forest.votes) vote.target = 0;
    forest.targets = 1;
  } else if (forest.base.size() == 1) {
    forest.base.resize(forest.targets);
  }
  Value* scores = scores_of(node, forest);
  if (has_one_score) scores = for_both_classes(node, scores, is_probability);
  finish_classifier(node, best_class(node, scores), transformed(node, scores, transform));
}

void lower_ensemble(Lowering& node) {
  const auto numbers = [&](std::string_view attribute) { return to_vector<double>(node.get<Tensor>(attribute)); };
  const std::vector<double> modes = numbers("nodes_modes");
  const size_t count = modes.size();
  const auto list = [&](const std::string& name) { return integers_of(node, "nodes_" + name, count); };
  const Integers features = list("featureids"), missing = missing_value_flags(node, count);
  const Integers children[] = {list("falsenodeids"), list("truenodeids")};
  const Integers are_leaves[] = {list("falseleafs"), list("trueleafs")};
  const std::vector<double> thresholds = sized(numbers("nodes_splits"), count, "nodes_splits");
  const std::vector<double> members =
      node.find<Tensor>("membership_values") ? numbers("membership_values") : std::vector<double>();

  Forest forest;
  auto next_set = members.begin();
  for (size_t i = 0; i < count; ++i) {
    check(modes[i] >= 0 && modes[i] <= static_cast<double>(Forest::kMember), ErrorCode::InvalidGraph,
          "there is no node mode {}", modes[i]);
    const auto link = [&](size_t side) {
      return are_leaves[side][i] != 0 ? ~index_from(children[side][i]) : index_from(children[side][i]);
    };
    Forest::Branch& branch = forest.branches.emplace_back(Forest::Branch{thresholds[i],
                                                                         index_from(features[i]),
                                                                         static_cast<Forest::Test>(modes[i]),
                                                                         missing[i] != 0,
                                                                         {link(0), link(1)}});
    if (branch.test != Forest::kMember) continue;
    const auto end = std::find_if(next_set, members.end(), [](double x) { return std::isnan(x); });
    branch.threshold = static_cast<double>(forest.sets.size());
    std::ranges::sort(forest.sets.emplace_back(next_set, end));
    next_set = end == members.end() ? end : end + 1;
  }
  const std::vector<double> weights = numbers("leaf_weights");
  for (const int64_t target : integers_of(node, "leaf_targetids", weights.size())) {
    forest.leaves.push_back({std::ssize(forest.votes), std::ssize(forest.votes) + 1});
    forest.votes.push_back({target, weights[forest.votes.size()]});
  }
  std::ranges::transform(node.get<Integers>("tree_roots"), std::back_inserter(forest.roots), index_from);
  forest.targets = node.count("n_targets", 1);
  const int64_t merge = node.integer("aggregate_function", Forest::kSum);
  const int64_t transform = node.integer("post_transform", 0);
  check(
      merge >= 0 && merge <= Forest::kMax && transform >= 0 && transform <= static_cast<int64_t>(PostTransform::Probit),
      ErrorCode::InvalidGraph, "aggregate_function {} or post_transform {} is out of range", merge, transform);
  forest.merge = static_cast<Forest::Merge>(merge);
  node.finish({transformed(node, scores_of(node, forest), static_cast<PostTransform>(transform))});
}

constexpr OperatorEntry kEntries[] = {
    {"TreeEnsemble", 1, 1, lower_ensemble},
    {"TreeEnsembleRegressor", 1, 1, lower_regressor, kExact},
    {"TreeEnsembleClassifier", 1, 1, lower_classifier, kExact, 2},
};

}  // namespace

OperatorEntries ml_tree_operators() { return kEntries; }

}  // namespace ortolan::engine
