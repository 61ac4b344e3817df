#include <cmath>
#include <numeric>

#include "ops/elementwise/cast.h"
#include "ops/ml/scores.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

using Floats = std::vector<float>;

// [rows, vectors]
Value* kernel_values(Lowering& node, std::string_view attribute, int64_t count) {
  Value* x = feature_rows(node);
  Value* vectors = floats_like(node, node.get<Floats>(attribute), {count, -1}, x);
  enum Kernel { kLinear, kPolynomial, kRadial, kSigmoid };
  const size_t kernel =
      attribute == "coefficients" ? size_t{kLinear} : node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  Floats parameters = node.get_or<Floats>("kernel_params");
  parameters.resize(3);
  const auto [gamma, offset, degree] = std::tuple(parameters[0], parameters[1], parameters[2]);
  if (kernel == kRadial) return node.emit("Exp", {node.emit("Mul", {squared_distances(node, x, vectors), -gamma})});
  Value* products = node.emit("Gemm", {x, vectors}, {{"transB", 1}});
  if (kernel == kLinear) return products;
  products = node.emit("Add", {node.emit("Mul", {products, gamma}), offset});
  return kernel == kSigmoid ? node.emit("Tanh", {products}) : node.emit("Pow", {products, degree});
}

Value* plus_first_rho(Lowering& node, Value* scores) {
  check(!node.get<Floats>("rho").empty(), ErrorCode::InvalidGraph, "rho is empty");
  return node.emit("Add", {scores, node.get<Floats>("rho")[0]});
}

void lower_regressor(Lowering& node) {
  const int64_t vectors = node.integer("n_supports", 0);
  Value* y = vectors > 0 ? kernel_values(node, "support_vectors", vectors) : kernel_values(node, "coefficients", 1);
  if (vectors > 0) y = node.emit("MatMul", {y, floats_like(node, node.get<Floats>("coefficients"), {vectors, 1}, y)});
  y = plus_first_rho(node, y);
  if (node.flag("one_class"))
    y = node.emit("Where", {node.emit("Greater", {y, 0.0}), node.scalar(y->fact.type, 1), -1.0});
  node.finish({cast(node, transformed(node, y, post_transform_of(node)), ElementType::Float)});
}

// Each pair of classes has a classifier of its own. From kernel values, this gives the class with the most votes, and
// either the pairs' scores or the classes' probabilities.
class OneAgainstOne final : public Operator {
 public:
  explicit OneAgainstOne(const Lowering& node)
      : Operator("OneAgainstOne"),
        coefficients_(node.get<Floats>("coefficients")),
        rho_(node.get<Floats>("rho")),
        slopes_(node.get_or<Floats>("prob_a")),
        offsets_(node.get_or<Floats>("prob_b")) {
    for (const int64_t count : node.get<Integers>("vectors_per_class")) {
      check(count >= 0, ErrorCode::InvalidGraph, "vectors_per_class has the negative count {}", count);
      starts_.push_back(checked_add(starts_.back(), count));
    }
    const size_t pairs = classes() * (classes() - 1) / 2;
    check(classes() >= 2 && std::ssize(coefficients_) == checked_mul(classes() - 1, vectors()) &&
              rho_.size() == pairs && slopes_.size() == offsets_.size() && (slopes_.empty() || slopes_.size() == pairs),
          ErrorCode::InvalidGraph, "coefficients, rho, prob_a or prob_b do not fit {} classes with {} vectors",
          classes(), vectors());
  }

  int64_t classes() const { return std::ssize(starts_) - 1; }
  int64_t vectors() const { return starts_.back(); }
  bool gives_probabilities() const { return !slopes_.empty(); }

  void infer_types(Inference& node) const override {
    node.out(0).type = ElementType::Int64;
    node.out(1).type = ElementType::Float;
  }

  void infer_shapes(Inference& node) const override {
    node.out(0).shape = Dims{node.shape(0)[0]};
    node.out(1).shape = Dims{node.shape(0)[0], gives_probabilities() ? classes() : std::ssize(rho_)};
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const int64_t n = classes();
    node.team.for_ranges(x.shape[0], vectors() * n + 20 * n * n, [&](Range rows, int) {
      std::vector<double> kernel(vectors());
      std::vector<double> wins(n * n);
      std::vector<int64_t> votes(n);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        widen(x.type, x.data + row * vectors() * element_size(x.type), 1, vectors(), kernel.data());
        float* scores = node.out(1).as<float>() + row * node.out(1).shape[1];
        std::ranges::fill(votes, 0);
        const auto share = [&](int64_t own, int64_t line) {
          return std::inner_product(kernel.begin() + starts_[own], kernel.begin() + starts_[own + 1],
                                    coefficients_.begin() + line * vectors() + starts_[own], 0.0);
        };
        for (int64_t i = 0, pair = 0; i < n; ++i) {
          for (int64_t j = i + 1; j < n; ++j, ++pair) {
            const double score = share(i, j - 1) + share(j, i) + rho_[pair];
            ++votes[score > 0 ? i : j];
            if (!gives_probabilities()) {
              scores[pair] = static_cast<float>(score);
              continue;
            }
            wins[i * n + j] = std::clamp(1 / (1 + std::exp(score * slopes_[pair] + offsets_[pair])), 1e-7, 1 - 1e-7);
            wins[j * n + i] = 1 - wins[i * n + j];
          }
        }
        node.out(0).as<int64_t>()[row] = std::ranges::max_element(votes) - votes.begin();
        if (gives_probabilities()) std::ranges::copy(couple(wins), scores);
      }
    });
  }

 private:
  // Wu, Lin and Weng's second method: the p with the sum 1 that minimizes p'Qp. It stops where libsvm does.
  std::vector<double> couple(const std::vector<double>& wins) const {
    const int64_t n = classes();
    std::vector<double> q(n * n);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        if (j == i) continue;
        q[i * n + i] += wins[j * n + i] * wins[j * n + i];
        q[i * n + j] = -wins[j * n + i] * wins[i * n + j];
      }
    }
    std::vector<double> p(n, 1 / static_cast<double>(n));
    std::vector<double> slopes(n);
    for (int64_t round = 0; round < std::max<int64_t>(n, 100); ++round) {
      for (int64_t i = 0; i < n; ++i) slopes[i] = std::inner_product(p.begin(), p.end(), &q[i * n], 0.0);
      const auto level = [&] { return std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0); };
      if (std::ranges::all_of(slopes, [n, now = level()](double slope) {
            return std::abs(slope - now) < 0.005 / static_cast<double>(n);
          }))
        break;
      for (int64_t i = 0; i < n; ++i) {
        const double step = (level() - slopes[i]) / q[i * n + i];
        p[i] += step;
        for (int64_t j = 0; j < n; ++j) {
          slopes[j] = (slopes[j] + step * q[i * n + j]) / (1 + step);
          p[j] /= 1 + step;
        }
      }
    }
    return p;
  }

  Floats coefficients_;
  Floats rho_;
  Floats slopes_;
  Floats offsets_;
  std::vector<int64_t> starts_ = {0};  // of each class's vectors
};

void lower_classifier(Lowering& node) {
  const PostTransform transform = post_transform_of(node);
  if (node.get_or<Integers>("vectors_per_class").empty()) {
    Value* scores = plus_first_rho(node, kernel_values(node, "coefficients", class_labels(node).count()));
    return finish_classifier(node, best_class(node, scores), transformed(node, scores, transform));
  }
  const auto pairs = std::make_shared<OneAgainstOne>(node);
  const std::vector<Value*> results =
      node.add_node(pairs, {kernel_values(node, "support_vectors", pairs->vectors())}, 2).outputs;
  Value* scores =
      pairs->classes() == 2 && !pairs->gives_probabilities() ? for_both_classes(node, results[1], false) : results[1];
  finish_classifier(node, results[0], transformed(node, scores, transform));
}

constexpr OperatorEntry kEntries[] = {
    {"SVMRegressor", 1, 1, lower_regressor, kExact},
    {"SVMClassifier", 1, 1, lower_classifier, kExact, 2},
};

}  // namespace

OperatorEntries ml_svm_operators() { return kEntries; }

}  // namespace ortolan::engine
