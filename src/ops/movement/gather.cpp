#include "base/limits.h"
#include "ops/movement/indexing.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// Fills the output with runs of `length` elements of the dense data. Run i starts at element source(i).
// Each range of runs gets a copy of `source`, and asks it in order.
template <class Source>
void gather_runs(Execution& node, int64_t length, const Source& source) {
  const Tensor& y = node.out();
  with_element_size(element_size(y.type), [&]<class T>(T) {
    node.team.for_ranges(y.count() / length, 10 + length * static_cast<int64_t>(sizeof(T)) / 4, [&](Range runs, int) {
      const T* from = node.in(0).as<T>();
      T* to = y.as<T>();
      Source own = source;
      if (length == 1) {
        for (int64_t i = runs.begin; i < runs.end; ++i) to[i] = from[own(i)];
      } else {
        for (int64_t i = runs.begin; i < runs.end; ++i) std::copy_n(from + own(i), length, to + i * length);
      }
    });
  });
}

class Gather final : public Indexing {
 public:
  explicit Gather(int64_t axis) : Indexing("Gather"), axis_(axis) {}

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const auto axis = x.begin() + static_cast<int64_t>(checked_axis(axis_, x.size()));
    Dims& shape = node.out().shape.emplace(x.begin(), axis);
    shape.insert(shape.end(), node.shape(1).begin(), node.shape(1).end());
    shape.insert(shape.end(), axis + 1, x.end());
    if (!node.in(0).elements || !node.in(1).elements || x.size() != 1) return;
    const Dims& from = *node.in(0).elements;
    Dims& elements = node.out().elements.emplace();
    for (const Dim& index : *node.in(1).elements)
      elements.push_back(index.is_constant() ? from[checked_index(index.value(), std::ssize(from))] : Dim::unknown());
  }

  void arrange(Arrangement& node) const override {
    const std::optional<Dims>& index = node.facts.in(1).elements;
    if (node.in(1).rank() > 0 || !index) return Operator::arrange(node);
    const Tensor& x = node.in(0);
    const size_t axis = checked_axis(axis_, x.rank());
    Strides strides = x.strides;
    strides.erase(axis);
    node.view(strides, checked_index(index->front().value(), x.shape[axis]) * x.strides[axis]);
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const size_t axis = checked_axis(axis_, x.rank());
    const int64_t size = x.shape[axis];
    const int64_t length = element_count(x.shape, axis + 1);
    const int64_t count = node.in(1).count();
    const auto gather = [&](const auto* indices) {
      gather_runs(node, length, [=, outer = int64_t{0}](int64_t i) mutable {
        // A division for each run would cost more than the run.
        if (i >= (outer + 1) * count) outer = i < (outer + 2) * count ? outer + 1 : i / count;
        return (outer * size + checked_index(indices[i - outer * count], size)) * length;
      });
    };
    node.in(1).type == ElementType::Int64 ? gather(node.in(1).as<int64_t>()) : gather(node.in(1).as<int32_t>());
  }

 private:
  int64_t axis_;
};

class GatherElements final : public Indexing {
 public:
  explicit GatherElements(int64_t axis) : Indexing("GatherElements"), axis_(axis) {}

  void infer_shapes(Inference& node) const override {
    check_element_indices(node.shape(0), node.shape(1), checked_axis(axis_, node.in(0).rank()));
    node.out().shape = node.shape(1);
  }

  void arrange(Arrangement& node) const override { node.require_dense(1); }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const Tensor& indices = node.in(1);
    const size_t axis = checked_axis(axis_, x.rank());
    with_element_size(element_size(x.type), [&]<class T>(T) {
      node.team.for_ranges(indices.count() / indices.shape.back(), 20 + 3 * indices.shape.back(), [&](Range rows, int) {
        for_element_indices(
            x, indices, axis, rows,
            [from = x.as<T>(), to = node.out().as<T>()](int64_t i, int64_t offset) { to[i] = from[offset]; });
      });
    });
  }

 private:
  int64_t axis_;
};

class GatherND final : public Indexing {
 public:
  explicit GatherND(int64_t batch_dims) : Indexing("GatherND"), batch_dims_(batch_dims) {}

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const Dims& indices = node.shape(1);
    bool fits = batch_dims_ >= 0 && batch_dims_ < std::ssize(indices) &&
                indices.back().lowest() <= static_cast<double>(std::ssize(x) - batch_dims_);
    for (int64_t axis = 0; fits && axis < batch_dims_; ++axis) fits = !differ(x[axis], indices[axis]);
    check(fits, "indices of the shape {} do not fit data of the shape {} with {} batch axes", indices, x, batch_dims_);
    if (!indices.back().is_constant()) return;
    Dims& shape = node.out().shape.emplace(indices.begin(), indices.end() - 1);
    shape.insert(shape.end(), x.begin() + batch_dims_ + indices.back().value(), x.end());
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const Tensor& indices = node.in(1);
    const int64_t depth = indices.shape.back();
    const int64_t per_batch = element_count(indices.shape, batch_dims_, indices.rank() - 1);
    const int64_t length = element_count(x.shape, batch_dims_ + depth);
    gather_runs(node, length, [&](int64_t i) {
      int64_t run = i / per_batch;
      for (int64_t k = 0; k < depth; ++k)
        run = run * x.shape[batch_dims_ + k] + index_at(indices, i * depth + k, x.shape[batch_dims_ + k]);
      return run * length;
    });
  }

 private:
  int64_t batch_dims_;
};

// The second input has a length for each entry of the batch.
class ReverseSequence final : public Indexing {
 public:
  explicit ReverseSequence(const Lowering& node)
      : Indexing("ReverseSequence"), batch_axis_(node.integer("batch_axis", 1)) {
    check((batch_axis_ == 0 || batch_axis_ == 1) && node.integer("time_axis", 0) == 1 - batch_axis_,
          ErrorCode::InvalidGraph, "of batch_axis and time_axis, one must be 0 and the other 1");
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 2, limits::kRank);
    node.expect_shape(1, {node.shape(0)[batch_axis_]});
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const int64_t steps = x.shape[1 - batch_axis_];
    const std::vector<int64_t> lengths = to_vector<int64_t>(node.in(1));
    for (const int64_t length : lengths)
      check(length >= 0 && length <= steps, "the length {} is out of range for {} steps", length, steps);
    const int64_t run = element_count(x.shape, 2);
    gather_runs(node, run, [&](int64_t i) {
      int64_t at[] = {i / x.shape[1], i % x.shape[1]};
      int64_t& step = at[1 - batch_axis_];
      if (step < lengths[at[batch_axis_]]) step = lengths[at[batch_axis_]] - 1 - step;
      return (at[0] * x.shape[1] + at[1]) * run;
    });
  }

 private:
  int64_t batch_axis_;
};

constexpr OperatorEntry kEntries[] = {
    {"Gather", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Gather>(node.integer("axis", 0))); }, kMoves},
    {"GatherElements", 2, 2,
     [](Lowering& node) { node.finish(std::make_shared<GatherElements>(node.integer("axis", 0))); }, kMoves},
    {"GatherND", 2, 2, [](Lowering& node) { node.finish(std::make_shared<GatherND>(node.integer("batch_dims", 0))); },
     kMoves},
    {"ReverseSequence", 2, 2, [](Lowering& node) { node.finish(std::make_shared<ReverseSequence>(node)); }, kMoves},
};

}  // namespace

OperatorEntries gather_operators() { return kEntries; }

}  // namespace ortolan::engine
