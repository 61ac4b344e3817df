#include "passes/pattern.h"

#include <cmath>

#include "passes/passes.h"

namespace ortolan::engine {

struct Pattern::Part {
  enum Kind { kAny, kScalar, kOperator, kEither, kSum, kProduct };

  Kind kind;
  std::vector<Pattern> parts = {};
  double number = 1;  // a scalar's value, or a product's coefficient
  std::string_view name = {};
};

namespace {

using Part = Pattern::Part;

Pattern make(Part part) { return Pattern(std::make_shared<const Part>(std::move(part))); }

// Six digits, as in 0.797885. A coarser constant is another function.
bool is_close(double found, double wanted) { return std::abs(found - wanted) <= 1e-6 * std::abs(wanted); }

// Tries every way to match, and undoes each that `then` rejects.
class Matcher {
 public:
  using Then = FunctionRef<bool()>;

  bool match(const Part& part, Value* value, Then then) {
    if (value == nullptr) return false;
    if (part.kind == Part::kScalar) return value->scalar() && is_close(*value->scalar(), part.number) && then();
    if (part.kind != Part::kAny && part.kind != Part::kEither && value->producer == nullptr) return false;
    for (const auto& [bound, to] : found.bindings) {
      if (bound == &part) return to == value && then();
    }
    found.bindings.emplace_back(&part, value);
    if (match_new(part, value, then)) return true;
    found.bindings.pop_back();
    return false;
  }

  Match found;

 private:
  bool match_new(const Part& part, Value* value, Then then) {
    if (part.kind == Part::kAny) return then();
    if (part.kind == Part::kEither)
      return std::ranges::any_of(part.parts, [&](const Pattern& p) { return match(*p.part, value, then); });
    if (part.kind == Part::kProduct) return expand(part, {value}, {}, 1, then);
    Node& node = *value->producer;
    if (node.op->name() != part.name || node.inputs.size() < part.parts.size()) return false;
    return covering(node, [&] {
      return part.kind == Part::kSum ? in_any_order(part.parts, node.inputs, then)
                                     : in_order(part.parts, node.inputs, then);
    });
  }

  bool covering(Node& node, Then then) {
    found.nodes.push_back(&node);
    if (then()) return true;
    found.nodes.pop_back();
    return false;
  }

  bool in_order(std::span<const Pattern> parts, std::span<Value* const> values, Then then) {
    return parts.empty()
               ? then()
               : match(*parts[0].part, values[0], [&] { return in_order(parts.subspan(1), values.subspan(1), then); });
  }

  bool in_any_order(std::span<const Pattern> parts, const std::vector<Value*>& values, Then then) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::vector<Value*> others = values;
      others.erase(others.begin() + static_cast<int64_t>(i));
      if (match(*parts[0].part, values[i], [&] { return in_any_order(parts.subspan(1), others, then); })) return true;
    }
    return parts.empty() && then();
  }

  // Each `open` value either is one factor, or is itself a product whose factors count.
  bool expand(const Part& product, std::vector<Value*> open, std::vector<Value*> factors, double coefficient,
              Then then) {
    constexpr size_t kMostNodes = 32;
    if (open.empty())
      return factors.size() == product.parts.size() && is_close(coefficient, product.number) &&
             in_any_order(product.parts, factors, then);
    if (factors.size() > product.parts.size() || open.size() > product.parts.size() + 3 ||
        found.nodes.size() > kMostNodes)
      return false;
    Value* value = open.back();
    open.pop_back();
    if (const auto scalar = value->scalar(); scalar && expand(product, open, factors, coefficient * *scalar, then))
      return true;
    if (Node* node = value->producer; node != nullptr && node->inputs.size() == 2) {
      const std::string_view name = node->op->name();
      const double right = name == "Div" || name == "Pow" ? node->inputs[1]->scalar().value_or(0) : 0;
      std::vector<Value*> more = open;
      if (name == "Mul") more.insert(more.end(), node->inputs.begin(), node->inputs.end());
      if (name == "Div" && right != 0) more.push_back(node->inputs[0]);
      if (name == "Pow" && (right == 2 || right == 3))
        more.insert(more.end(), static_cast<size_t>(right), node->inputs[0]);
      const double scaled = name == "Div" && right != 0 ? coefficient / right : coefficient;
      if (more.size() > open.size() && covering(*node, [&] { return expand(product, more, factors, scaled, then); }))
        return true;
    }
    factors.push_back(value);
    return expand(product, std::move(open), std::move(factors), coefficient, then);
  }
};

}  // namespace

Pattern::Pattern() : Pattern(make({Part::kAny})) {}
Pattern::Pattern(double scalar) : Pattern(make({.kind = Part::kScalar, .number = scalar})) {}

Pattern op(std::string_view name, std::vector<Pattern> inputs) {
  return make({.kind = Part::kOperator, .parts = std::move(inputs), .name = name});
}
Pattern either(std::vector<Pattern> alternatives) { return make({Part::kEither, std::move(alternatives)}); }
Pattern operator+(const Pattern& a, const Pattern& b) {
  return make({.kind = Part::kSum, .parts = {a, b}, .name = "Add"});
}

Pattern operator*(const Pattern& a, const Pattern& b) {
  Part product = {Part::kProduct};
  for (const Pattern& factor : {a, b}) {
    const Part& part = *factor.part;
    if (part.kind == Part::kScalar || part.kind == Part::kProduct) {
      product.number *= part.number;
      product.parts.insert(product.parts.end(), part.parts.begin(), part.parts.end());
    } else {
      product.parts.push_back(factor);
    }
  }
  return make(std::move(product));
}

Value* Match::operator[](const Pattern& pattern) const {
  const auto found = std::ranges::find(bindings, pattern.part.get(), [](const auto& binding) { return binding.first; });
  return found == bindings.end() ? nullptr : found->second;
}

Origins merged_origins(std::span<Node* const> nodes) {
  Origins origins;
  for (const Node* node : nodes) {
    for (const auto& origin : node->origins) {
      if (!std::ranges::contains(origins, origin)) origins.push_back(origin);
    }
  }
  std::ranges::sort(origins, {}, [](const auto& origin) { return origin->position; });
  return origins;
}

void rewrite(Graph& graph, const Pattern& pattern, const Replacement& replacement, TypeSet types) {
  // Last nodes first, so that a pattern with optional trailing parts takes all that it can.
  const std::vector<Node*> nodes = graph.nodes();
  Matcher matcher;
  for (Node* node : std::views::reverse(nodes)) {
    Value* root = node->outputs[0];
    if (node->is_erased() || !types.contains(root->fact.type) || !root->fact.shape) continue;
    Value* result = nullptr;
    matcher.match(*pattern.part, root, [&] {
      Builder builder(graph, node, merged_origins(matcher.found.nodes));
      const auto has_rank = [](const auto& binding) { return binding.second->fact.shape.has_value(); };
      result = std::ranges::all_of(matcher.found.bindings, has_rank) ? replacement(matcher.found, builder) : nullptr;
      return result != nullptr && result->fact.shape && result->fact.rank() == root->fact.rank() &&
             (graph.replace(root, result), true);
    });
    matcher.found.nodes.clear();
    matcher.found.bindings.clear();
  }
  graph.erase_unused();
}

}  // namespace ortolan::engine
