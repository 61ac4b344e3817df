#include <cmath>

#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Gauss-Jordan elimination with row exchanges, on `size` rows of `width`. Returns the determinant of the leading
// square. Columns past it end up multiplied by its inverse.
double eliminate(double* rows, int64_t size, int64_t width) {
  double determinant = 1;
  for (int64_t k = 0; k < size; ++k) {
    double* pivot = rows + k * width;
    double* largest = pivot;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(rows[i * width + k]) > std::abs(largest[k])) largest = rows + i * width;
    }
    if (largest != pivot) std::swap_ranges(pivot, pivot + width, largest), determinant = -determinant;
    const double lead = pivot[k];
    determinant *= lead;
    if (lead == 0 && width == size) return 0;
    for (int64_t j = k; j < width; ++j) pivot[j] /= lead;
    for (int64_t i = width > size ? 0 : k + 1; i < size; ++i) {
      const double factor = rows[i * width + k];
      for (int64_t j = k; i != k && j < width; ++j) rows[i * width + j] -= factor * pivot[j];
    }
  }
  return determinant;
}

// Det, or Inverse.
class SquareMatrices final : public Operator {
 public:
  explicit SquareMatrices(bool inverts) : Operator(inverts ? "Inverse" : "Det"), inverts_(inverts) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kFloats);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    check(x.size() >= 2 && !differ(x.back(), x[x.size() - 2]), "the shape {} is not that of square matrices", x);
    node.out().shape.emplace(x.begin(), x.end() - (inverts_ ? 0 : 2));
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const int64_t size = x.shape.back();
    const int64_t width = inverts_ ? 2 * size : size;
    const int64_t bytes = element_size(x.type);
    const PerMember<double> work = node.scratch.take_for_each<double>(node.team.size(), size * width);
    node.team.for_ranges(element_count(x.shape, 0, x.rank() - 2), size * size * width, [&](Range matrices, int member) {
      double* rows = work[member];
      for (int64_t m = matrices.begin; m < matrices.end; ++m) {
        for (int64_t i = 0; i < size; ++i) {
          widen(x.type, x.data + (m * size + i) * size * bytes, 1, size, rows + i * width);
          for (int64_t j = size; j < width; ++j) rows[i * width + j] = j - size == i ? 1 : 0;
        }
        const double determinant = eliminate(rows, size, width);
        if (!inverts_) narrow(&determinant, 1, x.type, node.out().data + m * bytes);
        for (int64_t i = 0; inverts_ && i < size; ++i)
          narrow(rows + i * width + size, size, x.type, node.out().data + (m * size + i) * size * bytes);
      }
    });
  }

 private:
  bool inverts_;
};

constexpr OperatorEntry kEntries[] = {
    {"Det", 1, 1, [](Lowering& node) { node.finish(std::make_shared<SquareMatrices>(false)); }}};
constexpr OperatorEntry kMicrosoftEntries[] = {
    {"Inverse", 1, 1, [](Lowering& node) { node.finish(std::make_shared<SquareMatrices>(true)); }}};

}  // namespace

OperatorEntries square_operators() { return kEntries; }
OperatorEntries microsoft_square_operators() { return kMicrosoftEntries; }

}  // namespace ortolan::engine
