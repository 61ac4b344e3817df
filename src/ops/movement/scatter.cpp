#include <complex>

#include "ops/elementwise/cast.h"
#include "ops/elementwise/functions.h"
#include "ops/movement/indexing.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

// Operators that write updates into a copy of their first input. Updates apply in order, so a repeated index keeps the
// last one.
namespace ortolan::engine {
namespace {

// The inputs are the data, the indices and the updates.
class Scattering : public Indexing {
 public:
  Scattering(std::string_view name, const Lowering& node) : Indexing(name) {
    constexpr std::string_view kFunctions[] = {"Add", "Mul", "Max", "Min"};
    const size_t choice = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
    if (choice > 0) reduction_ = &function_named(kFunctions[choice - 1]);
  }

  void infer_types(Inference& node) const final {
    node.expect_same_type(2, 0);
    if (reduction_)
      node.expect_type(0, reduction_->name == "Max" || reduction_->name == "Min" ? kReals : kReals | kComplex);
    Indexing::infer_types(node);
  }

  void arrange(Arrangement& node) const final {
    Operator::arrange(node);
    node.overwritable = {0};
  }

 protected:
  // `walk(put)` calls put(i, target) for each run i of the updates, of `length` elements, with the element that it goes
  // to.
  template <class Walk>
  void scatter_runs(Execution& node, int64_t length, const Walk& walk) const {
    const Tensor& y = node.out();
    if (y.data != node.in(0).data) copy(node.in(0), y, node.team);
    const int64_t size = element_size(y.type);
    if (node.in(2).count() == 0) return;
    if (reduction_ && reduction_->name == "Add" && y.type == ElementType::Float && length == 1)
      return walk(
          [from = node.in(2).as<float>(), to = y.as<float>()](int64_t i, int64_t target) { to[target] += from[i]; });
    if (reduction_) {
      return walk([&, loop = reduction_->direct_loop(y.type)](int64_t i, int64_t target) {
        std::byte* to = y.data + target * size;
        const std::byte* from = node.in(2).data + i * length * size;
        loop ? loop(to, from, length, {}, to) : merge(y.type, to, from, length);
      });
    }
    with_element_size(size, [&]<class T>(T) {
      walk([from = node.in(2).as<T>(), to = y.as<T>(), length](int64_t i, int64_t target) {
        length == 1 ? void(to[target] = from[i]) : void(std::copy_n(from + i * length, length, to + target));
      });
    });
  }

 private:
  void merge(ElementType type, std::byte* target, const std::byte* update, int64_t length) const {
    if (kComplex.contains(type)) {
      return with_float_type(part_type(type), [&]<class T>(T) {
        auto* to = reinterpret_cast<std::complex<T>*>(target);
        const auto* from = reinterpret_cast<const std::complex<T>*>(update);
        for (int64_t i = 0; i < length; ++i) to[i] = reduction_->name == "Mul" ? to[i] * from[i] : to[i] + from[i];
      });
    }
    with_wide_type(type, [&]<class Wide>(Wide) {
      constexpr int64_t kRun = 256;
      Wide wide[2][kRun];
      for (int64_t first = 0, size = element_size(type); first < length; first += kRun) {
        const int64_t count = std::min(kRun, length - first);
        widen(type, target + first * size, 1, count, wide[0]);
        widen(type, update + first * size, 1, count, wide[1]);
        std::get<Function::Loop<Wide>>(reduction_->loops)(wide[0], wide[1], count, {}, wide[0]);
        narrow(wide[0], count, type, target + first * size);
      }
    });
  }

  const Function* reduction_ = nullptr;
};

class ScatterND final : public Scattering {
 public:
  explicit ScatterND(const Lowering& node) : Scattering("ScatterND", node) {}

  void infer_shapes(Inference& node) const override {
    const Dims& x = node.shape(0);
    const Dims& indices = node.shape(1);
    node.out().shape = x;
    check(!indices.empty() && indices.back().lowest() <= static_cast<double>(x.size()),
          "indices of the shape {} do not fit data of the shape {}", indices, x);
    if (!indices.back().is_constant()) return;
    Dims updates(indices.begin(), indices.end() - 1);
    updates.insert(updates.end(), x.begin() + indices.back().value(), x.end());
    node.expect_shape(2, updates);
  }

  void run(Execution& node) const override {
    const Shape& shape = node.out().shape;
    const int64_t depth = node.in(1).shape.back();
    const int64_t length = element_count(shape, depth);
    scatter_runs(node, length, [&](const auto& put) {
      for (int64_t i = 0, runs = node.in(2).count() / length; i < runs; ++i) {
        int64_t run = 0;
        for (int64_t k = 0; k < depth; ++k) run = run * shape[k] + index_at(node.in(1), i * depth + k, shape[k]);
        put(i, run * length);
      }
    });
  }
};

class ScatterElements final : public Scattering {
 public:
  explicit ScatterElements(const Lowering& node)
      : Scattering("ScatterElements", node), axis_(node.integer("axis", 0)) {}

  void infer_shapes(Inference& node) const override {
    check_element_indices(node.shape(0), node.shape(1), checked_axis(axis_, node.in(0).rank()));
    node.expect_shape(2, node.shape(1));
    node.out().shape = node.shape(0);
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const Tensor& indices = node.in(1);
    const size_t axis = checked_axis(axis_, y.rank());
    scatter_runs(node, 1, [&](const auto& put) {
      for_element_indices(y, indices, axis, {0, indices.count() / indices.shape.back()}, put);
    });
  }

 private:
  int64_t axis_;
};

// The inputs are the cache, the update, and optionally where each entry of the batch starts.
class TensorScatter final : public Operator {
 public:
  explicit TensorScatter(const Lowering& node)
      : Operator("TensorScatter"),
        axis_(node.integer("axis", -2)),
        is_circular_(node.choice("mode", {"linear", "circular"}) == 1) {}

  void infer_types(Inference& node) const override {
    node.expect_same_type(1, 0);
    node.expect_type(2, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    Dims shape = node.shape(0);
    node.out().shape = shape;
    const size_t axis = checked_axis(axis_, shape.size());
    check(axis > 0, "the axis must not be that of the batch");
    const Dim room = std::exchange(shape[axis], Dim::unknown());
    node.expect_shape(1, shape);
    node.expect_shape(2, {shape[0]});
    check((room - node.shape(1)[axis]).highest() >= 0, "an update of the shape {} does not fit a cache of the shape {}",
          node.shape(1), node.shape(0));
  }

  void arrange(Arrangement& node) const override { node.overwritable = {0}; }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    if (y.data != node.in(0).data) copy(node.in(0), y, node.team);
    const size_t axis = checked_axis(axis_, y.rank());
    const int64_t room = y.shape[axis];
    const int64_t length = node.in(1).shape[axis];
    const std::vector<int64_t> starts = node.has(2) ? to_vector<int64_t>(node.in(2)) : std::vector<int64_t>(y.shape[0]);
    for (int64_t entry = 0; entry < y.shape[0]; ++entry) {
      const int64_t start = is_circular_ ? (starts[entry] % room + room) % room : starts[entry];
      check(is_circular_ || (start >= 0 && start <= room - length),
            "{} steps from the index {} do not fit a cache of {}", length, start, room);
      const Tensor from = node.in(1).slice(0, entry, 1);
      const Tensor to = y.slice(0, entry, 1);
      const int64_t fitting = std::min(length, room - start);
      copy(from.slice(axis, 0, fitting), to.slice(axis, start, fitting), node.team);
      copy(from.slice(axis, fitting, length - fitting), to.slice(axis, 0, length - fitting), node.team);
    }
  }

 private:
  int64_t axis_;
  bool is_circular_;
};

// The inputs are the indices, the depth, and the values for off and on. An index out of range sets nothing.
class OneHot final : public Operator {
 public:
  explicit OneHot(int64_t axis) : Operator("OneHot"), axis_(axis) {}

  void infer_types(Inference& node) const override { node.out().type = node.in(2).type; }

  void infer_shapes(Inference& node) const override {
    node.expect_scalar(1);
    node.expect_shape(2, {2});
    const std::optional<Dims> depth = node.elements(1);
    Dims& shape = node.out().shape.emplace(node.shape(0));
    shape.insert(shape.begin() + checked_axis(axis_, shape.size() + 1), depth ? depth->front() : Dim::unknown());
  }

  void run(Execution& node) const override {
    const Tensor& y = node.out();
    const size_t axis = checked_axis(axis_, y.rank());
    const int64_t depth = y.shape[axis];
    const int64_t inner = element_count(y.shape, axis + 1);
    copy(node.in(2).view({}, {}), y, node.team);
    with_element_size(element_size(y.type), [&]<class T>(T) {
      node.team.for_ranges(node.in(0).count() / inner, 10 * inner, [&, on = node.in(2).as<T>()[1]](Range outer, int) {
        for (int64_t i = outer.begin; i < outer.end; ++i) {
          for (int64_t j = 0; j < inner; ++j) {
            const int64_t index = node.in(0).as<int64_t>()[i * inner + j];
            if (index >= -depth && index < depth)
              y.as<T>()[(i * depth + (index < 0 ? index + depth : index)) * inner + j] = on;
          }
        }
      });
    });
  }

 private:
  int64_t axis_;
};

void lower_one_hot(Lowering& node) {
  node.finish(
      std::make_shared<OneHot>(node.integer("axis", -1)),
      {cast(node, node.input(0), ElementType::Int64), cast(node, node.input(1), ElementType::Int64), node.input(2)});
}

// Integers round down. Their quotients and remainders are summed apart, so that no sum overflows.
void lower_mean(Lowering& node) {
  check(kNumbers.contains(node.type()), ErrorCode::InvalidGraph, "there is no mean of {}", node.type());
  Attributes adding = node.attributes();
  adding["reduction"] = "add";
  const bool is_float = kFloats.contains(node.type());
  const ElementType wide = is_float                             ? ElementType::Double
                           : node.type() == ElementType::Uint64 ? node.type()
                                                                : ElementType::Int64;
  Value* data = cast(node, node.input(0), wide);
  Value* updates = cast(node, node.input(2), wide);
  const auto sum = [&](Value* a, Value* b) { return node.emit(node.op_type(), {a, node.input(1), b}, adding); };
  const auto ones = [&](Value* x) { return node.emit("Expand", {node.scalar(wide, 1), node.emit("Shape", {x})}); };
  Value* counts = sum(ones(data), ones(updates));
  Value* divisors = node.emit(node.op_type() == "ScatterND" ? "GatherND" : "GatherElements", {counts, node.input(1)},
                              node.attributes());
  const auto sum_of = [&](std::string_view op_type, const Attributes& attributes) {
    return sum(node.emit(op_type, {data, counts}, attributes), node.emit(op_type, {updates, divisors}, attributes));
  };
  Value* mean = sum_of("Div", {});
  if (!is_float) {
    Value* rest = sum_of("Mod", {{"fmod", 1}});
    mean = node.emit("Add",
                     {mean, node.emit("Div", {node.emit("Sub", {rest, node.emit("Mod", {rest, counts})}), counts})});
  }
  node.finish({cast(node, mean, node.type())});
}

template <class Op>
void lower_scatter(Lowering& node) {
  node.get_or<std::string>("reduction") == "mean" ? lower_mean(node) : node.finish(std::make_shared<Op>(node));
}

constexpr OperatorEntry kEntries[] = {
    {"ScatterND", 3, 3, lower_scatter<ScatterND>, kMoves},
    {"ScatterElements", 3, 3, lower_scatter<ScatterElements>, kMoves},
    {"Scatter", 3, 3, lower_scatter<ScatterElements>, kMoves},
    {"TensorScatter", 2, 3, [](Lowering& node) { node.finish(std::make_shared<TensorScatter>(node)); }, kExact},
    {"OneHot", 3, 3, lower_one_hot, kExact},
};

}  // namespace

OperatorEntries scatter_operators() { return kEntries; }

}  // namespace ortolan::engine
