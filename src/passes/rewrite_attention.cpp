#include <cmath>

#include "ops/elementwise/elementwise.h"
#include "ops/linear/attention.h"
#include "ops/movement/generators.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/softmax.h"
#include "passes/passes.h"
#include "passes/pattern.h"

namespace ortolan::engine {
namespace {

bool follows_from_inputs(const Dims& dims) {
  return dims.size() <= Fact::kMostElements && std::ranges::all_of(dims, &Dim::follows_from_inputs);
}

bool has_batch_of(const Value* operand, const Dims& shape) {
  const Dims& own = *operand->fact.shape;
  return own.size() == shape.size() && std::equal(own.begin(), own.end() - 2, shape.begin()) &&
         follows_from_inputs(own);
}

Value* reshaped(Builder& builder, Value* x, const Dims& shape) {
  if (*x->fact.shape == shape) return x;
  return builder.add(reshape_exactly(), {x, shape_value(builder, ElementType::Int64, {std::ssize(shape)}, shape)});
}

// Finds what happens to the scores between q * keys and the softmax, in whatever order a model has it.
class Scores {
 public:
  // Walks back from the softmax's input. Everything on the way must have no other user.
  bool trace(Value* value, int depth = 0) {
    Node* node = value->producer;
    if (node == nullptr || value->use_count() != 1 || !value->fact.shape || depth > 8) return false;
    const std::string_view name = node->op->name();
    bool is_found = false;
    if (name == "MatMul") {
      is_found = start(*node);
    } else if (name == "Add") {
      for (int side = 0; side < 2 && !is_found; ++side) {
        is_found = trace(node->inputs[side], depth + 1);
        if (is_found) terms_.push_back({node->inputs[1 - side]});
      }
    } else if (name == "Where") {
      for (int side = 1; side < 3 && !is_found; ++side) {
        is_found =
            node->inputs[3 - side]->scalar().value_or(0) <= Attention::kMask && trace(node->inputs[side], depth + 1);
        if (is_found) terms_.push_back({node->inputs[3 - side], node->inputs[0], side});
      }
    } else if (name == "Reshape") {
      is_found = trace(node->inputs[0], depth + 1) && regroup(*node->inputs[0]->fact.shape, *value->fact.shape);
    } else if (double factor = 1; Value* scaled = without_factor(*node, factor)) {
      is_found = trace(scaled, depth + 1) && terms_.empty();
      scale *= factor;
    }
    if (is_found) nodes.push_back(node);
    if (!is_found) *this = {};
    return is_found;
  }

  // The sum of everything that is added, with masks as terms of zero or nearly -inf. Null if there is nothing.
  Value* bias(Builder& builder) const {
    Value* sum = nullptr;
    for (const Term& term : terms_) {
      if (term.condition == nullptr) {
        sum = sum ? apply(builder, "Add", {sum, term.value}) : term.value;
        continue;
      }
      // Such a mask replaces the terms before it, which matters where a whole row is masked.
      Value* kept = sum ? sum : builder.scalar(ElementType::Float, 0);
      sum = builder.add(
          where(), {term.condition, term.kept_side == 1 ? kept : term.value, term.kept_side == 1 ? term.value : kept});
    }
    return sum;
  }

  // Some models fold the heads into the batch for the products, and unfold them to add a mask. All operands then take
  // the batch axes that the terms were added under.
  Value* under_batch(Builder& builder, Value* operand) const {
    if (!batch) return operand;
    Dims shape = *batch;
    shape.insert(shape.end(), operand->fact.shape->end() - 2, operand->fact.shape->end());
    return reshaped(builder, operand, shape);
  }

  bool is_consistent() const { return !batch || terms_when_folded_ == terms_.size(); }

  Value* q = nullptr;
  Value* keys = nullptr;
  double scale = 1;
  std::optional<Dims> batch;
  std::vector<Node*> nodes;

 private:
  struct Term {
    Value* value;
    Value* condition = nullptr;
    int kept_side = 0;
  };

  // The other operand of a multiplication or division by a scalar.
  static Value* without_factor(const Node& node, double& factor) {
    const bool divides = node.op->name() == "Div";
    for (int side = 1; (divides || node.op->name() == "Mul") && side >= (divides ? 1 : 0); --side) {
      const double scalar = node.inputs[side]->scalar().value_or(0);
      Value* other = node.inputs[1 - side];
      if (!(std::abs(scalar) > 1e-6 && std::abs(scalar) < 1e6) || !other->fact.shape ||
          node.inputs[side]->fact.rank() > other->fact.rank())
        continue;
      factor *= divides ? 1 / scalar : scalar;
      return other;
    }
    return nullptr;
  }

  bool start(const Node& product) {
    q = product.inputs[0];
    keys = product.inputs[1];
    if (q->fact.rank() < 2 || keys->fact.rank() < 2 || keys->constant) return false;
    for (Value** operand : {&q, &keys}) {
      Node* node = (*operand)->producer;
      Value* unscaled = node && (*operand)->use_count() == 1 ? without_factor(*node, scale) : nullptr;
      if (unscaled) nodes.push_back(node);
      if (unscaled) *operand = unscaled;
    }
    return true;
  }

  bool regroup(const Dims& from, const Dims& to) {
    if (to.size() < 2 || !std::equal(from.end() - 2, from.end(), to.end() - 2) || !follows_from_inputs(from) ||
        !follows_from_inputs(to))
      return false;
    // Only once each way, around the terms, and only if no operand relies on broadcasting.
    if (batch) {
      if (terms_when_folded_) return false;
      terms_when_folded_ = terms_.size();
      return std::ranges::equal(std::span(from).first(from.size() - 2), *batch) && has_batch_of(q, to);
    }
    batch.emplace(to.begin(), to.end() - 2);
    return terms_.empty() && has_batch_of(q, from) && has_batch_of(keys, from);
  }

  std::vector<Term> terms_;
  std::optional<size_t> terms_when_folded_;
};

// For keys or values of the form Reshape(Expand(x[:, :, None])), which repeats each head: x[:, :, None], and the
// repetitions.
struct SharedHeads {
  Value* source;
  int64_t groups;
  int64_t repeats;
};

std::optional<SharedHeads> shared_heads(const Value* value) {
  const Node* merge = value->producer;
  const Node* expand = merge && merge->op->name() == "Reshape" ? merge->inputs[0]->producer : nullptr;
  if (expand == nullptr || expand->op->name() != "Expand" || !expand->inputs[0]->fact.shape ||
      !merge->inputs[0]->fact.shape)
    return std::nullopt;
  const Dims& single = *expand->inputs[0]->fact.shape;
  const Dims& many = *merge->inputs[0]->fact.shape;
  if (many.size() != 5 || !many[1].is_constant() || !many[2].is_constant() ||
      single != Dims{many[0], many[1], 1, many[3], many[4]} ||
      *value->fact.shape != Dims{many[0], many[1] * many[2], many[3], many[4]}) {
    return std::nullopt;
  }
  return SharedHeads{expand->inputs[0], many[1].value(), many[2].value()};
}

// Splits the head axis in two, so that keys and values broadcast over the heads that share them and are never repeated.
Value* add_grouped(Builder& b, const OperatorPtr& attention, const Scores& scores, Value* values, Value* bias,
                   const Dims& result) {
  const auto* transposed = produced_by<Transpose>(scores.keys);
  if (transposed == nullptr || scores.keys->fact.rank() != 4 || transposed->permutation(4) != Axes{0, 1, 3, 2})
    return nullptr;
  const std::optional<SharedHeads> k = shared_heads(scores.keys->producer->inputs[0]);
  const std::optional<SharedHeads> v = shared_heads(values);
  if (!k || !v || k->groups != v->groups || k->repeats != v->repeats || result.size() != 4 ||
      !follows_from_inputs(result))
    return nullptr;
  const auto can_split = [&](const Value* x) {
    const Dims& shape = *x->fact.shape;
    return shape.size() < 3 || (follows_from_inputs(shape) &&
                                (shape[shape.size() - 3] == 1 || shape[shape.size() - 3] == k->groups * k->repeats));
  };
  if (!can_split(scores.q) || (bias && !can_split(bias))) return nullptr;
  const auto split_heads = [&](Value* x) {
    if (x == nullptr || x->fact.rank() < 3) return x;
    Dims shape = *x->fact.shape;
    Dim& heads = shape[shape.size() - 3];
    const bool is_shared = heads == 1;
    heads = is_shared ? 1 : k->groups;
    shape.insert(shape.end() - 2, is_shared ? 1 : k->repeats);
    return reshaped(b, x, shape);
  };
  return reshaped(b,
                  b.add(attention, {split_heads(scores.q), b.add(transpose({0, 1, 2, 4, 3}), {k->source}), v->source,
                                    split_heads(bias)}),
                  result);
}

}  // namespace

void rewrite_attention(Graph& graph) {
  const Pattern logits;
  const Pattern values;
  const Pattern softmax = op("Softmax", {logits});
  const Pattern cleaned = op("Where", {op("IsNaN", {softmax}), 0, softmax});
  const Pattern weights = either({cleaned, softmax});
  const Pattern root = op("MatMul", {weights, values});

  rewrite(graph, root, [&](const Match& m, Builder& /*at_root*/) -> Value* {
    const Dims& result = *m[root]->fact.shape;
    const Dims& all_scores = *m[logits]->fact.shape;
    const bool is_private = m[weights]->use_count() == 1 && m[softmax]->use_count() == (m[cleaned] ? 2U : 1U);
    Scores scores;
    if (!is_private || m[values]->constant || m[values]->fact.rank() < 2 ||
        !produced_by<Softmax>(m[softmax])->is_along_last_axis(all_scores.size()) || !scores.trace(m[logits]) ||
        !scores.is_consistent()) {
      return nullptr;
    }
    if (scores.batch && !(has_batch_of(m[values], all_scores) && follows_from_inputs(result))) return nullptr;

    scores.nodes.insert(scores.nodes.end(), m.nodes.begin(), m.nodes.end());
    Builder b(graph, m.nodes[0], merged_origins(scores.nodes));
    const auto attention = std::make_shared<Attention>(static_cast<float>(scores.scale),
                                                       m[cleaned] ? Attention::kIfNan : Attention::kNever);
    Value* bias = scores.bias(b);
    if (Value* grouped = scores.batch ? nullptr : add_grouped(b, attention, scores, m[values], bias, result))
      return grouped;
    Value* output = b.add(attention, {scores.under_batch(b, scores.q), scores.under_batch(b, scores.keys),
                                      scores.under_batch(b, m[values]), bias});
    return scores.batch ? reshaped(b, output, result) : output;
  });
}

}  // namespace ortolan::engine
