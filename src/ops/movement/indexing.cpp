#include "ops/elementwise/elementwise.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

int64_t checked_index(int64_t index, int64_t size) {
  check(index >= -size && index < size, "the index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

int64_t index_at(const Tensor& indices, int64_t position, int64_t size) {
  return checked_index(
      indices.type == ElementType::Int64 ? indices.as<int64_t>()[position] : indices.as<int32_t>()[position], size);
}

// Fills the output with runs of `length` elements of the dense data. Run i starts at element source(i).
template <class Source>
void gather_runs(Execution& node, int64_t length, const Source& source) {
  const Tensor& y = node.out();
  with_element_size(element_size(y.type), [&]<class T>(T) {
    node.team.for_ranges(y.count() / length, 10 + length * static_cast<int64_t>(sizeof(T)) / 4, [&](Range runs, int) {
      const T* from = node.in(0).as<T>();
      T* to = y.as<T>();
      for (int64_t i = runs.begin; i < runs.end; ++i) {
        if (length == 1) {
          to[i] = from[source(i)];
        } else {
          std::copy_n(from + source(i), length, to + i * length);
        }
      }
    });
  });
}

class Indexing : public Operator {
 public:
  using Operator::Operator;

  void infer_types(Inference& node) const override {
    node.expect_type(1, kIndexTypes);
    Operator::infer_types(node);
  }
};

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
    gather_runs(node, length, [&](int64_t i) {
      const int64_t outer = i < count ? 0 : i / count;
      return (outer * size + index_at(node.in(1), i - outer * count, size)) * length;
    });
  }

 private:
  int64_t axis_;
};

class GatherElements final : public Indexing {
 public:
  explicit GatherElements(int64_t axis) : Indexing("GatherElements"), axis_(axis) {}

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const Dims& indices = node.shape(1);
    const size_t axis = checked_axis(axis_, x.size());
    bool fits = x.size() == indices.size();
    for (size_t a = 0; fits && a < x.size(); ++a) fits = a == axis || (x[a] - indices[a]).highest() >= 0;
    check(fits, "indices of the shape {} do not fit data of the shape {}", indices, x);
    node.out().shape = indices;
  }

  void arrange(Arrangement& node) const override { node.require_dense(1); }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const Tensor& indices = node.in(1);
    const size_t axis = checked_axis(axis_, x.rank());
    Strides others = x.strides;
    others[axis] = 0;
    gather_runs(node, 1, [&](int64_t i) {
      return offset_of(i, indices.shape, others, x.rank()) + index_at(indices, i, x.shape[axis]) * x.strides[axis];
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

// Updates apply in order, so a repeated index keeps the last one.
class ScatterND final : public Indexing {
 public:
  // Without a function, an update replaces what is there.
  explicit ScatterND(const Function* reduction) : Indexing("ScatterND"), reduction_(reduction) {}

  void infer_types(Inference& node) const override {
    node.expect_same_type(2, 0);
    Indexing::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const Dims& indices = node.shape(1);
    node.out().shape = x;
    check(!indices.empty() && indices.back().lowest() <= static_cast<double>(x.size()),
          "indices of the shape {} do not fit data of the shape {}", indices, x);
    if (!indices.back().is_constant()) return;
    Dims updates(indices.begin(), indices.end() - 1);
    updates.insert(updates.end(), x.begin() + indices.back().value(), x.end());
    check(std::ranges::equal(updates, node.shape(2), std::not_fn(differ)),
          "the updates have the shape {}, but must have {}", node.shape(2), updates);
  }

  void arrange(Arrangement& node) const override {
    Operator::arrange(node);
    node.overwritable = {0};
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    if (y.data != node.in(0).data) copy(node.in(0), y, node.team);
    const int64_t depth = node.in(1).shape.back();
    const int64_t length = element_count(y.shape, depth);
    const int64_t bytes = length * element_size(y.type);
    with_wide_type(y.type, [&]<class Wide>(Wide) {
      Wide* wide = node.scratch.take<Wide>(reduction_ ? 2 * length : 0);
      for (int64_t i = 0; i * length < node.in(2).count(); ++i) {
        int64_t run = 0;
        for (int64_t k = 0; k < depth; ++k) run = run * y.shape[k] + index_at(node.in(1), i * depth + k, y.shape[k]);
        std::byte* target = y.data + run * bytes;
        const std::byte* update = node.in(2).data + i * bytes;
        if (reduction_ == nullptr) {
          std::copy_n(update, bytes, target);
          continue;
        }
        widen(y.type, target, 1, length, wide);
        widen(y.type, update, 1, length, wide + length);
        std::get<Function::Loop<Wide>>(reduction_->loops)(wide, wide + length, length, {}, wide);
        narrow(wide, length, y.type, target);
      }
    });
  }

 private:
  const Function* reduction_;
};

void lower_scatter_nd(Lowering& node) {
  constexpr std::string_view kFunctions[] = {"Add", "Mul", "Max", "Min"};
  const size_t reduction = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  node.finish(std::make_shared<ScatterND>(reduction == 0 ? nullptr : &function_named(kFunctions[reduction - 1])));
}

// Only running it tells the size of its output.
class NonZero final : public Operator {
 public:
  NonZero() : Operator("NonZero") {}

  void infer_types(Inference& node) const override { node.out().type = ElementType::Int64; }
  void infer_shapes(Inference& node) const override {
    node.out().shape = Dims{std::ssize(node.shape(0)), Dim::unknown()};
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const std::span<const uint8_t> truths(x.as<uint8_t>(), x.count());
    const int64_t found = x.count() - std::ranges::count(truths, 0);
    auto* next = node.allocate_output(0, {std::ssize(x.shape), found}).as<int64_t>();
    for (int64_t i = 0; i < x.count() && x.rank() > 0; ++i) {
      if (truths[i] == 0) continue;
      for (int64_t axis = std::ssize(x.shape) - 1, rest = i; axis >= 0; rest /= x.shape[axis--])
        next[axis * found] = rest % x.shape[axis];
      ++next;
    }
  }
};

void lower_non_zero(Lowering& node) {
  Value* x = node.input(0);
  node.finish(std::make_shared<NonZero>(),
              {node.type() == ElementType::Bool ? x : node.add(cast_to(ElementType::Bool), {x})});
}

constexpr OperatorEntry kEntries[] = {
    {"ScatterND", 3, 3, lower_scatter_nd},
    {"NonZero", 1, 1, lower_non_zero},
    {"Gather", 2, 2, [](Lowering& node) { node.finish(std::make_shared<Gather>(node.integer("axis", 0))); }},
    {"GatherElements", 2, 2,
     [](Lowering& node) { node.finish(std::make_shared<GatherElements>(node.integer("axis", 0))); }},
    {"GatherND", 2, 2, [](Lowering& node) { node.finish(std::make_shared<GatherND>(node.integer("batch_dims", 0))); }},
};

}  // namespace

OperatorEntries indexing_operators() { return kEntries; }

}  // namespace ortolan::engine
