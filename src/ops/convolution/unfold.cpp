#include "ops/convolution/unfold.h"

#include <complex>

#include "base/limits.h"
#include "kernels/vectorized.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/copy.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

// The inputs are the images and a filter, of which only the shape counts.
class Unfold final : public Operator {
 public:
  explicit Unfold(const Lowering& node) : Operator("Unfold"), window_(node), groups_(node.count("group", 1)) {}

  void infer_shapes(Inference& node) const override { node.out().shape = unfolded_shape(window_, groups_, node); }
  void arrange(Arrangement& node) const override { node.require_dense(0); }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const Window window = window_.resolve(x.shape, node.out().shape, node.in(1).shape.data() + 2);
    const int64_t pixels = window.product(&WindowAxis::out);
    const int64_t area = window.product(&WindowAxis::in);
    const int64_t plane_size = window.taps() * pixels;
    with_element_size(element_size(x.type), [&]<class T>(T) {
      node.team.for_ranges(x.shape[0] * x.shape[1], plane_size, [&](Range planes, int) {
        std::fill_n(node.out().as<T>() + planes.begin * plane_size, planes.size() * plane_size, T{});
        for_each_tap_run(window, [&, step = window.last().stride](std::span<const TapRun> runs) {
          for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
            for (const TapRun run : runs) {
              const T* from = x.as<T>() + plane * area + run.input;
              T* to = node.out().as<T>() + plane * plane_size + run.tap * pixels + run.output;
              for (int64_t i = 0; i < run.count; ++i) to[i] = from[i * step];
            }
          }
        });
      });
    });
  }

 private:
  WindowAttributes window_;
  int64_t groups_;
};

// The inputs are the columns, and the shapes of an image and of a block.
class Col2Im final : public Operator {
 public:
  explicit Col2Im(const Lowering& node) : Operator("Col2Im"), window_(node) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNumbers | kBool | kComplex);
    node.expect_type(1, kIndexTypes);
    node.expect_type(2, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 3, 3);
    const std::optional<Dims> image = elements_or_unknowns(node, 1);
    const std::optional<Dims> block = elements_or_unknowns(node, 2);
    if (!image || !block) return;
    check(std::ranges::all_of(*block, [](const Dim& size) { return size.highest() >= 1; }), "the block {} is empty",
          *block);
    const Dims& columns = node.shape(0);
    Dims shape = {columns[0], floor_div(columns[1], product(*block))};
    shape.insert(shape.end(), image->begin(), image->end());
    node.expect_shape(0, {columns[0], shape[1] * product(*block), product(window_.output_shape(shape, 1, *block), 2)});
    node.out().shape = std::move(shape);
  }

  void run(Execution& node) const override {
    const Shape& shape = node.out().shape;
    const std::vector<int64_t> block = to_vector<int64_t>(node.in(2));
    const Dims blocks = window_.output_shape({shape.begin(), shape.end()}, 1, {block.begin(), block.end()});
    fold(window_.resolve(shape, *to_constants(blocks), block.data()), node.in(0), node.out(), node.team);
  }

 private:
  WindowAttributes window_;
};

// The inputs are the values, their places among all elements of the pool's input, and optionally a larger shape.
class MaxUnpool final : public Operator {
 public:
  explicit MaxUnpool(const Lowering& node) : Operator("MaxUnpool"), window_(node) {}

  void infer_types(Inference& node) const override {
    node.expect_type(1, {ElementType::Int64});
    node.expect_type(2, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_shape(1, node.shape(0));
    const Dims own = unpooled(node.shape(0));
    node.out().shape = node.has(2) ? elements_or_unknowns(node, 2) : own;
    if (!node.out().shape) return;
    check(std::ranges::equal(*node.out().shape, own, [](const Dim& a, const Dim& b) { return (a - b).highest() >= 0; }),
          "output_shape is {}, but must be at least {}", *node.out().shape, own);
  }

  void run(Execution& node) const override {
    const Tensor& x = node.in(0);
    const Tensor& y = node.out();
    y.clear();
    with_element_size(element_size(y.type), [&]<class T>(T) {
      for (int64_t i = 0; i < x.count(); ++i) {
        const int64_t place = node.in(1).as<int64_t>()[i];
        check(place >= 0 && place < y.count(), "the index {} is out of range for {} elements", place, y.count());
        y.as<T>()[place] = x.as<T>()[i];
      }
    });
  }

 private:
  Dims unpooled(Dims shape) const {
    const size_t rank = window_.kernel.size();
    window_.check_against(shape, {window_.kernel.begin(), window_.kernel.end()});
    for (size_t a = 0; a < rank; ++a)
      shape[a + 2] =
          (shape[a + 2] - 1) * window_.stride(a) + window_.kernel[a] - window_.pad(a) - window_.pad(rank + a);
    return shape;
  }

  WindowAttributes window_;
};

constexpr OperatorEntry kEntries[] = {
    {"Col2Im", 3, 3, [](Lowering& node) { node.finish(std::make_shared<Col2Im>(node)); }},
    {"MaxUnpool", 2, 3, [](Lowering& node) { node.finish(std::make_shared<MaxUnpool>(node)); }, kMoves},
};

template <class T, class Add>
void fold_with(const Window& window, const Tensor& columns, const Tensor& images, Team& team, Add add) {
  const int64_t pixels = window.product(&WindowAxis::out);
  const int64_t area = window.product(&WindowAxis::in);
  const int64_t plane_size = window.taps() * pixels;
  team.for_ranges(images.count() / area, plane_size / 2, [&](Range planes, int) {
    const T* terms = columns.as<T>();
    T* sums = images.as<T>();
    std::fill_n(sums + planes.begin * area, planes.size() * area, T{});
    for_each_tap_run(window, [&](std::span<const TapRun> runs) {
      vectorized([=, step = window.last().stride] {
        for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
          for (const TapRun run : runs) {
            const T* __restrict from = terms + plane * plane_size + run.tap * pixels + run.output;
            T* __restrict to = sums + plane * area + run.input;
            for (int64_t i = 0; i < run.count; ++i) to[i * step] = static_cast<T>(add(to[i * step], from[i]));
          }
        }
      });
    });
  });
}

}  // namespace

void for_each_tap_run(const Window& window, FunctionRef<void(std::span<const TapRun>)> visit) {
  const WindowAxis& x = window.last();
  const int64_t pixels = window.product(&WindowAxis::out);
  Window::Lines lines;
  std::vector<TapRun> runs;
  for (int64_t line = 0; line * x.out < pixels; ++line) {
    window.input_lines(line, lines);
    for (int64_t k = 0; k < x.kernel; ++k) {
      const int64_t offset = k * x.dilation - x.pad;
      const int64_t first = ceil_div(std::max<int64_t>(-offset, 0), x.stride);
      const int64_t end = std::min(x.out, ceil_div(std::max<int64_t>(x.in - offset, 0), x.stride));
      for (int64_t i = 0; i < std::ssize(lines) && first < end; ++i) {
        if (lines[i] >= 0)
          runs.push_back(
              {i * x.kernel + k, line * x.out + first, lines[i] * x.in + first * x.stride + offset, end - first});
      }
    }
    if (runs.size() < 1024 && (line + 1) * x.out < pixels) continue;
    visit(runs);
    runs.clear();
  }
}

void fold(const Window& window, const Tensor& columns, const Tensor& images, Team& team) {
  const auto sum = [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, std::array<uint64_t, 2>>) fold_with<T>(window, columns, images, team, std::plus());
  };
  switch (images.type) {
    case ElementType::Float: return sum(float{});
    case ElementType::Double: return sum(double{});
    case ElementType::Complex64: return sum(std::complex<float>());
    case ElementType::Complex128: return sum(std::complex<double>());
    case ElementType::Bool: return fold_with<uint8_t>(window, columns, images, team, std::logical_or());
    // Signed integers wrap around as unsigned ones do.
    default: with_element_size(element_size(images.type), sum);
  }
}

Dims unfolded_shape(const WindowAttributes& window, int64_t groups, const Inference& node) {
  node.expect_rank(1, 3, limits::kRank);
  const Dims& filter = node.shape(1);
  Dims shape = window.output_shape(node.shape(0), product(filter, 1) * groups, Dims(filter.begin() + 2, filter.end()));
  check(!differ(node.shape(0)[1], filter[1] * groups),
        "the input has {} channels, but weights of the shape {} in {} group(s) need {}", node.shape(0)[1], filter,
        groups, filter[1] * groups);
  return shape;
}

Value* multiply_columns(Lowering& node, Value* columns, Value* filter, OperatorPtr matmul) {
  const int64_t groups = node.count("group", 1);
  Value* rows = split_axis(node, node.emit("Flatten", {filter}), 0, groups);
  Value* products = node.add(std::move(matmul), {rows, split_axis(node, flatten_pixels(node, columns), 1, groups)});
  return reshape_by(node, "ProductsAsImages", {products, columns}, [](Inference& shapes) {
    Dims shape = shapes.shape(1);
    shape[1] = shapes.shape(0)[1] * shapes.shape(0)[2];
    return shape;
  });
}

Value* convolve_unfolded(Lowering& node, Value* x, Value* filter, OperatorPtr matmul) {
  return multiply_columns(node, node.add(std::make_shared<Unfold>(node), {x, filter}), filter, std::move(matmul));
}

Value* add_channel_bias(Lowering& node, Value* y, Value* bias) {
  return bias ? node.emit("Add", {y, align_with_axis(node, bias, y, 1)}) : y;
}

OperatorEntries unfold_operators() { return kEntries; }

}  // namespace ortolan::engine
