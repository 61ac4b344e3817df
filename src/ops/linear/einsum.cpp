#include <map>

#include "ops/movement/reshape.h"
#include "ops/registry.h"

// Operands are multiplied pair by pair, each pair as one batched matrix product over views.
namespace ortolan::engine {
namespace {

// Stands for the axes of an ellipsis, which always come first.
constexpr char kEllipsis = '.';

std::string labels_where(std::string_view labels, FunctionRef<bool(char)> keep) {
  std::string kept;
  for (const char label : labels) {
    if (!kept.contains(label) && keep(label)) kept += label;
  }
  return kept;
}

struct Equation {
  explicit Equation(const std::string& text) {
    std::string rest = text;
    std::erase(rest, ' ');
    const auto term = [&](std::string_view part) {
      std::string labels(part);
      if (const size_t dots = labels.find("..."); dots != std::string::npos) labels.replace(dots, 3, 1, '*');
      check(std::ranges::all_of(labels,
                                [](char c) { return c == '*' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }) &&
                !part.contains('*'),
            ErrorCode::InvalidGraph, "the equation {} is malformed", quote(text));
      std::ranges::replace(labels, '*', kEllipsis);
      return labels;
    };
    const size_t arrow = rest.find("->");
    const std::string left = rest.substr(0, arrow);
    std::map<char, int> uses;
    for (size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
      end = left.find(',', begin);
      for (const char label : inputs.emplace_back(term(left.substr(begin, end - begin)))) ++uses[label];
    }
    if (arrow != std::string::npos) output = term(rest.substr(arrow + 2));
    for (const auto& [label, count] : uses) {
      if (arrow == std::string::npos && (count == 1 || label == kEllipsis)) output += label;
    }
    check(output == labels_where(output, [&](char label) { return uses.contains(label) || label == kEllipsis; }),
          ErrorCode::InvalidGraph, "the result of the equation {} repeats a label, or has one that no operand has",
          quote(text));
  }

  std::vector<std::string> inputs;
  std::string output;
};

// Shows an operand under other labels. Repeated ones take the diagonal, and missing ones become axes of size 1.
class Relabel final : public ViewOperator {
 public:
  Relabel(std::string from, std::string to) : ViewOperator("Relabel"), from_(std::move(from)), to_(std::move(to)) {}

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const bool has_ellipsis = from_.contains(kEllipsis);
    check(has_ellipsis ? x.size() + 1 >= from_.size() : x.size() == from_.size(),
          "an operand of the shape {} does not fit the labels {}", x, quote(from_));
    Dims& shape = node.out().shape.emplace();
    for (const Axes& sources : sources_of(x.size())) {
      shape.push_back(sources.empty() ? 1 : x[sources[0]]);
      for (const int64_t axis : sources)
        check(!differ(x[axis], shape.back()), "an operand of the shape {} has no diagonal for the labels {}", x,
              quote(from_));
    }
  }

  void arrange(Arrangement& node) const override {
    Strides strides;
    for (const Axes& sources : sources_of(node.in(0).rank())) {
      strides.push_back(0);
      for (const int64_t axis : sources) strides.back() += node.in(0).strides[axis];
    }
    node.view(strides);
  }

 private:
  // For each axis of the view, the axes that it walks.
  std::vector<Axes> sources_of(size_t rank) const {
    const int64_t spanned = static_cast<int64_t>(rank) + 1 - std::ssize(from_);
    const auto ellipsis = static_cast<int64_t>(std::min(from_.find(kEllipsis), from_.size()));
    std::vector<Axes> sources;
    for (const char label : to_) {
      if (label == kEllipsis) {
        for (int64_t i = 0; from_.contains(kEllipsis) && i < spanned; ++i) sources.push_back({ellipsis + i});
        continue;
      }
      sources.emplace_back();
      for (int64_t i = 0; i < std::ssize(from_); ++i) {
        if (from_[i] == label) sources.back().push_back(i > ellipsis ? i + spanned - 1 : i);
      }
    }
    return sources;
  }

  std::string from_;
  std::string to_;
};

struct Labelled {
  Value* value;
  std::string labels;
};

Value* relabel(Lowering& node, const Labelled& x, const std::string& labels) {
  return node.add(std::make_shared<Relabel>(x.labels, labels), {x.value});
}

// Sums over every label that is not wanted.
Labelled keep_only(Lowering& node, const Labelled& x, std::string_view wanted) {
  const std::string kept =
      kEllipsis + labels_where(x.labels, [&](char c) { return c != kEllipsis && wanted.contains(c); });
  const std::string summed = labels_where(x.labels, [&](char c) { return !kept.contains(c); });
  Value* value = relabel(node, x, kept + summed);
  Shape axes;
  for (int64_t axis = -std::ssize(summed); axis < 0; ++axis) axes.push_back(axis);
  return {summed.empty() ? value : node.emit("ReduceSum", {value, axes}, {{"keepdims", 0}}), kept};
}

Labelled contract(Lowering& node, const Labelled& a, const Labelled& b, std::string_view wanted) {
  const std::string batch =
      labels_where(a.labels, [&](char c) { return c == kEllipsis || (b.labels.contains(c) && wanted.contains(c)); });
  const std::string summed = labels_where(a.labels, [&](char c) { return b.labels.contains(c) && !batch.contains(c); });
  const std::string rows = labels_where(a.labels, [&](char c) { return !b.labels.contains(c); });
  const std::string columns = labels_where(b.labels, [&](char c) { return !a.labels.contains(c); });
  const std::string result = batch + rows + columns;
  if (summed.empty()) return {node.emit("Mul", {relabel(node, a, result), relabel(node, b, result)}), result};

  // A summed label may have the size 1 on one side.
  const auto spread = [&](const Labelled& x, const std::string& outer, const Labelled& other,
                          const std::string& other_outer) {
    Value* value = relabel(node, x, batch + outer + summed);
    Value* sizes =
        node.emit("Shape", {relabel(node, other, batch + other_outer + summed)}, {{"start", -std::ssize(summed)}});
    return node.emit("Expand", {value, sizes});
  };
  const auto as_matrices = [&](Value* x, size_t outer) {
    return reshape_by(node, "Matrices", {x}, [outer, inner = summed.size()](Inference& shapes) {
      const Dims& whole = shapes.shape(0);
      const size_t first = whole.size() - outer - inner;
      Dims shape(whole.begin(), whole.begin() + first);
      shape.insert(shape.end(), {product(whole, first, first + outer), product(whole, first + outer)});
      return shape;
    });
  };
  Value* left = spread(a, rows, b, columns);
  Value* right = spread(b, columns, a, rows);
  Value* products = node.emit(
      "MatMul", {as_matrices(left, rows.size()), move_axis(node, as_matrices(right, columns.size()), -1, -2)});
  const auto rule = [inner = summed.size(), counts = std::array{rows.size(), columns.size()}](Inference& shapes) {
    Dims shape(shapes.shape(0).begin(), shapes.shape(0).end() - 2);
    for (const size_t side : {0, 1}) {
      const auto end = shapes.shape(side + 1).end() - inner;
      shape.insert(shape.end(), end - counts[side], end);
    }
    return shape;
  };
  return {reshape_by(node, "Labels", {products, left, right}, rule), result};
}

void lower_einsum(Lowering& node) {
  const Equation equation(node.get<std::string>("equation"));
  const size_t count = equation.inputs.size();
  check(count == node.inputs().size(), ErrorCode::InvalidGraph, "the equation has {} operands, but there are {} inputs",
        count, node.inputs().size());
  std::vector<std::string> needed_after(count, equation.output);
  for (size_t i = count - 1; i-- > 0;)
    needed_after[i] = labels_where(needed_after[i + 1] + equation.inputs[i + 1], [](char) { return true; });
  Labelled result = keep_only(node, {node.input(0), equation.inputs[0]}, needed_after[0]);
  for (size_t i = 1; i < count; ++i)
    result =
        contract(node, result, keep_only(node, {node.input(i), equation.inputs[i]}, result.labels + needed_after[i]),
                 needed_after[i]);
  if (!equation.output.contains(kEllipsis) &&
      std::ranges::any_of(equation.inputs, [](const std::string& labels) { return labels.contains(kEllipsis); })) {
    // The ellipsis is summed over.
    result.value =
        reshape_by(node, "EllipsisAsOneAxis", {result.value}, [named = result.labels.size() - 1](Inference& shapes) {
          const Dims& whole = shapes.shape(0);
          Dims shape(whole.end() - named, whole.end());
          shape.insert(shape.begin(), product(whole, 0, whole.size() - named));
          return shape;
        });
    result.value = node.emit("ReduceSum", {result.value, Shape{0}}, {{"keepdims", 0}});
  }
  node.finish({relabel(node, result, equation.output)});
}

constexpr OperatorEntry kEntries[] = {{"Einsum", 1, kAny, lower_einsum}};

}  // namespace

OperatorEntries einsum_operators() { return kEntries; }

}  // namespace ortolan::engine
