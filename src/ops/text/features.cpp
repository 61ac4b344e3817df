#include <bit>
#include <cstring>
#include <map>

#include "base/limits.h"
#include "ops/registry.h"
#include "ops/text/lookup.h"
#include "ops/text/strings.h"
#include "tensor/widen.h"

// Operators that turn tokens into numeric features.
namespace ortolan::engine {
namespace {

// Takes the tokens as their positions in the pool.
class CountNgrams final : public Operator {
 public:
  CountNgrams(const Lowering& node, const Tensor& pool)
      : Operator("CountNgrams"),
        shortest_(node.count("min_gram_length")),
        longest_(node.count("max_gram_length")),
        most_skips_(node.get<int64_t>("max_skip_count")) {
    const Integers& starts = node.get<Integers>("ngram_counts");
    const Integers& columns = node.get<Integers>("ngram_indexes");
    check(!columns.empty() && std::ranges::min(columns) >= 0 && std::ranges::max(columns) < limits::kElements,
          ErrorCode::InvalidGraph, "ngram_indexes must list columns");
    width = std::ranges::max(columns) + 1;
    std::vector<int64_t> tokens(pool.count());
    KeyIndex(pool).find(pool, tokens.data());
    size_t ngram = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const Range part = {starts[length - 1], length < std::ssize(starts) ? starts[length] : pool.count()};
      check(part.begin >= 0 && part.begin <= part.end && part.end <= pool.count() && part.size() % length == 0 &&
                ngram + part.size() / length <= columns.size(),
            ErrorCode::InvalidGraph, "ngram_counts {} does not fit a pool of {} with {} indexes", starts, pool.count(),
            columns.size());
      for (int64_t first = part.begin; first < part.end; first += length) {
        int64_t state = 0;
        for (int64_t i = first; i < first + length; ++i)
          state = next_.try_emplace({state, tokens[i]}, std::ssize(next_) + 1).first->second;
        column_of_.resize(next_.size() + 1, -1);
        column_of_[state] = columns[ngram++];
      }
    }
    first_.resize(pool.count() + 1);
    for (const auto& [step, state] : next_) {
      if (step.first == 0) first_[step.second] = state;
    }
  }

  void infer_types(Inference& node) const override { node.out().type = ElementType::Float; }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 0, 2);
    node.out().shape = node.in(0).rank() == 2 ? Dims{node.shape(0)[0], width} : Dims{width};
  }

  void run(Execution& node) const override {
    const int64_t rows = node.out().count() / width;
    const int64_t length = node.in(0).count() / rows;
    node.team.for_ranges(rows, 20 * length + width / 4, [&](Range range, int) {
      std::fill_n(node.out().as<float>() + range.begin * width, range.size() * width, 0);
      for (int64_t row = range.begin; row < range.end; ++row)
        count(node.in(0).as<int64_t>() + row * length, length, node.out().as<float>() + row * width);
    });
  }

  int64_t width;

 private:
  // Zero if no n-gram goes on so.
  int64_t after(int64_t state, int64_t token) const {
    if (state == 0) return first_[token];
    const auto found = next_.find({state, token});
    return found == next_.end() ? 0 : found->second;
  }

  void count(const int64_t* tokens, int64_t length, float* counts) const {
    for (int64_t step = 1; step - 1 <= most_skips_ && step <= length; ++step) {
      for (int64_t first = 0; first < length; ++first) {
        int64_t state = 0;
        for (int64_t size = 1, at = first; size <= longest_ && at < length; ++size, at += step) {
          state = after(state, tokens[at]);
          if (state == 0) break;
          // A single token is the same whatever the step.
          if (size >= shortest_ && (size > 1 || step == 1) && column_of_[state] >= 0) ++counts[column_of_[state]];
        }
      }
    }
  }

  int64_t shortest_;
  int64_t longest_;
  int64_t most_skips_;
  std::map<std::pair<int64_t, int64_t>, int64_t> next_;  // a trie: from a state and a token to a state
  std::vector<int64_t> first_;                           // its first level, by token
  std::vector<int64_t> column_of_;
};

void lower_tf_idf(Lowering& node) {
  const Tensor pool = list_attribute(node, {"pool_strings", "pool_int64s"});
  const auto counter = std::make_shared<CountNgrams>(node, pool);
  Value* y = node.add(counter, {look_up(node, node.input(0), pool)});
  const size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) y = node.emit("Min", {y, 1.0});
  const auto weights = node.get_or<std::vector<float>>("weights");
  if (mode > 0 && !weights.empty()) y = node.emit("Mul", {y, node.graph.constant(float_tensor(weights))});
  node.finish({y});
}

// Austin Appleby's hash, in its 32-bit form.
uint32_t murmur3(std::string_view bytes, uint32_t hash) {
  for (size_t at = 0; at < bytes.size(); at += 4) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min<size_t>(bytes.size() - at, 4));
    hash ^= std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
    if (at + 4 <= bytes.size()) hash = std::rotl(hash, 13) * 5 + 0xe6546b64;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

class MurmurHash3 final : public ElementMap {
 public:
  explicit MurmurHash3(const Lowering& node)
      : ElementMap("MurmurHash3", kNumbers | kStrings,
                   node.flag("positive", true) ? ElementType::Uint32 : ElementType::Int32),
        seed_(node.integer("seed", 0)) {}

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const int64_t size = element_size(x.type);
    for (int64_t i = 0; i < x.count(); ++i)
      node.out().as<uint32_t>()[i] = murmur3(
          x.type == ElementType::String ? x.as<String>()[i].view() : std::string_view(x.as<char>() + i * size, size),
          seed_);
  }

 private:
  uint32_t seed_;
};

constexpr OperatorEntry kEntries[] = {{"TfIdfVectorizer", 1, 1, lower_tf_idf}};

constexpr OperatorEntry kMicrosoftEntries[] = {
    {"MurmurHash3", 1, 1, [](Lowering& node) { node.finish(std::make_shared<MurmurHash3>(node)); }, kExact},
};

}  // namespace

OperatorEntries feature_operators() { return kEntries; }
OperatorEntries microsoft_feature_operators() { return kMicrosoftEntries; }

}  // namespace ortolan::engine
