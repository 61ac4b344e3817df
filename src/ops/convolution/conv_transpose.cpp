#include <numeric>

#include "base/cpu.h"
#include "base/limits.h"
#include "kernels/dispatch.h"
#include "ops/convolution/conv.h"
#include "ops/convolution/direct.h"
#include "ops/convolution/unfold.h"
#include "ops/linear/blocking.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"

// The outputs that share a remainder modulo the stride, a phase, are reached by the same few taps. Each phase is
// therefore an ordinary convolution of stride 1, and nothing is multiplied by an inserted zero or added up in memory.
namespace ortolan::engine {
namespace {

// Taps that are `period` apart reach the same phase. They form a class, named by its first tap.
struct TapClasses {
  TapClasses(const WindowAttributes& window, const Shape& filter, int64_t groups)
      : inputs(filter[0] / groups), outputs(filter[1]) {
    for (size_t axis = 0; axis + 2 < filter.size(); ++axis) {
      kernel.push_back(filter[axis + 2]);
      periods.push_back(window.stride(axis) / std::gcd(window.stride(axis), window.dilation(axis)));
      counts.push_back(std::min(periods.back(), kernel.back()));
    }
  }

  int64_t taps(size_t axis, int64_t first) const { return ceil_div(kernel[axis] - first, periods[axis]); }
  int64_t group_floats() const { return packed_floats(element_count(kernel) * inputs, outputs); }

  // Where the weights of a class start among those of its group. Classes lie in row-major order.
  int64_t offset(const Shape& first) const {
    int64_t before = 0;
    int64_t outer = 1;
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const int64_t earlier =
          first[axis] * (kernel[axis] / periods[axis]) + std::min(first[axis], kernel[axis] % periods[axis]);
      before += outer * earlier * element_count(kernel, axis + 1);
      outer *= taps(axis, first[axis]);
    }
    return packed_floats(before * inputs, outputs);
  }

  void pack(const Tensor& filter, float* packed) const {
    for (int64_t group = 0; group * inputs < filter.shape[0]; ++group) {
      for (int64_t index = 0; index < element_count(counts); ++index) {
        Tensor part = filter.slice(0, group * inputs, inputs);
        Shape first = counts;
        for (int64_t axis = std::ssize(counts) - 1, rest = index; axis >= 0; rest /= counts[axis--]) {
          first[axis] = rest % counts[axis];
          part = part.slice(axis + 2, first[axis], taps(axis, first[axis]));
          part.strides[axis + 2] *= periods[axis];
        }
        std::swap(part.shape[0], part.shape[1]);
        std::swap(part.strides[0], part.strides[1]);
        pack_filter(part, packed + group * group_floats() + offset(first));
      }
    }
  }

  int64_t inputs;
  int64_t outputs;
  Shape kernel;
  Shape periods;
  Shape counts;
};

struct Phase {
  Window window;
  int64_t weights_offset;
  int64_t first_pixel;
};

class ConvTranspose final : public Contraction {
 public:
  explicit ConvTranspose(const Lowering& node)
      : Contraction("ConvTranspose", 3),
        window_(node),
        groups_(node.count("group", 1)),
        extra_(node.list("output_padding")),
        sizes_(node.list("output_shape")) {
    check(std::ranges::all_of(extra_, [](int64_t v) { return v >= 0 && v <= limits::kWindowAttribute; }),
          "output_padding is {}, which is out of range", extra_);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(1, 3, limits::kRank);
    node.expect_rank(2, 1, 1);
    const Dims& x = node.shape(0);
    const Dims& filter = node.shape(1);
    const size_t rank = filter.size() - 2;
    window_.check_against(x, Dims(filter.begin() + 2, filter.end()));
    check(!differ(x[1], filter[0]), "the input has {} channels, but weights of the shape {} need {}", x[1], filter,
          filter[0]);
    check(!filter[0].is_constant() || filter[0].value() % groups_ == 0,
          "{} input channels do not divide into {} groups", filter[0], groups_);
    check(extra_.empty() || extra_.size() == rank, "output_padding is {}, but must have {} entries", extra_, rank);
    check(sizes_.empty() || sizes_.size() == rank || sizes_.size() == rank + 2,
          "output_shape is {}, but must have {} entries", sizes_, rank);
    Dims shape = {x[0], filter[1] * groups_};
    if (node.has(2))
      check(!differ(node.shape(2)[0], shape[1]), "the bias has {} entries, but there are {} output channels",
            node.shape(2)[0], shape[1]);
    for (size_t axis = 0; axis < rank; ++axis) {
      Dim size = unpadded(axis, x[axis + 2], filter[axis + 2]) - window_.pad(axis) - window_.pad(rank + axis);
      if (window_.is_same()) size = x[axis + 2] * window_.stride(axis);
      shape.push_back(sizes_.empty() ? size : sizes_[sizes_.size() - rank + axis]);
    }
    node.out().shape = std::move(shape);
    check_epilogue(node);
  }

  std::optional<Fusion> fusion(const Ports<Fact>& node) const override { return Fusion{1, !node.has(2), false}; }

  // The window of the convolution that this is the transpose of, which goes from the output to the input.
  Window inverse_window(const Shape& input, const Shape& filter, const Shape& output) const {
    Window window = {input[0], {}};
    for (size_t axis = 0; axis + 2 < input.size(); ++axis) {
      const int64_t in = input[axis + 2];
      const int64_t out = output[axis + 2];
      const int64_t kernel = filter[axis + 2];
      window.axes.push_back(
          {out, in, kernel, window_.stride(axis), window_.dilation(axis), leading_pad(axis, in, out, kernel)});
    }
    return window;
  }

  void arrange(Arrangement& node) const override {
    arrange_channels_last(node);
    node.require_dense(2);
    arrange_epilogue(node, 1);
  }

  std::optional<Packing> packing(const Inference& node) const override {
    const Tensor* filter = node.in(1).data;
    const auto fits = [&](const Shape& values) { return values.empty() || values.size() + 2 == filter->rank(); };
    if (filter == nullptr || filter->rank() < 3 || filter->shape[0] % groups_ != 0 || !fits(window_.strides) ||
        !fits(window_.dilations))
      return std::nullopt;
    const TapClasses classes(window_, filter->shape, groups_);
    return Packing{1, format("transposed filter in {} groups by {}", groups_, classes.periods),
                   groups_ * classes.group_floats() * 4, [classes](const Tensor& source, std::byte* packed) {
                     classes.pack(source, reinterpret_cast<float*>(packed));
                   }};
  }

  void run(Execution& node) const override {
    const Tensor& filter = node.in(1);
    const TapClasses classes(window_, filter.shape, groups_);
    auto* weights = filter.as<float>();
    if (!filter.packed) classes.pack(filter, weights = node.scratch.take<float>(groups_ * classes.group_floats()));
    const std::vector<Phase> phases = phases_of(node.in(0).shape, node.out().shape, classes);

    // The first phase has the most pixels, and the first class the most taps.
    Window largest = phases[0].window;
    for (size_t axis = 0; axis < largest.axes.size(); ++axis) largest.axes[axis].kernel = classes.taps(axis, 0);
    const int64_t count = std::ssize(phases);
    const Blocking blocking(groups_ * count, largest.output_pixels(), classes.outputs, largest.taps() * classes.inputs,
                            node.team);
    const DirectConvolution direct(largest, classes.inputs, blocking.most_rows(), node);
    const PerMember<float> results =
        node.scratch.take_for_each<float>(node.team.size(), blocking.most_rows() * blocking.most_columns());
    const BoundEpilogue epilogue(*this, node, 1, node.has(2) ? node.in(2).as<float>() : nullptr);
    const Pixels input = Pixels::of(node.in(0));
    const Pixels output = Pixels::of(node.out());

    // Pixel steps in the output for each axis of a phase, the images first.
    Shape output_pixels = node.out().shape;
    output_pixels.erase(1);
    Strides steps = dense_strides(output_pixels);
    for (size_t axis = 1; axis < steps.size(); ++axis) steps[axis] *= window_.stride(axis - 1);

    blocking.run(node.team, [&](const Blocking::Block& block, int member) {
      const int64_t group = block.batch / count;
      const Phase& phase = phases[block.batch % count];
      const Range rows = {block.rows.begin, std::min(block.rows.end, phase.window.output_pixels())};
      if (rows.size() <= 0) return;
      const int64_t width = block.columns.size();
      const int64_t channel = group * classes.outputs + block.columns.begin;
      const float* b = weights + group * classes.group_floats() + phase.weights_offset +
                       block.columns.begin * phase.window.taps() * classes.inputs;
      direct.compute(
          phase.window, {input.data + group * classes.inputs, input.stride}, rows,
          {.columns = width, .b = b, .c = results[member], .c_stride = width, .finish = epilogue.finish(0, channel)},
          member);
      Shape grid = {phase.window.images};
      for (const WindowAxis& axis : phase.window.axes) grid.push_back(axis.out);
      for (int64_t row = rows.begin, length = 0; row < rows.end; row += length) {
        length = std::min(grid.back() - row % grid.back(), rows.end - row);
        const int64_t pixel = phase.first_pixel + offset_of(row, grid, steps, grid.size());
        float* line = results[member] + (row - rows.begin) * width;
        epilogue.run_program(line, width, pixel, length, {channel, channel + width}, steps.back());
        for (int64_t i = 0; i < length; ++i)
          std::copy_n(line + i * width, width, output.at(pixel + i * steps.back()) + channel);
      }
    });
    node.operations =
        2.0 * static_cast<double>(node.in(0).count()) * static_cast<double>(element_count(filter.shape, 1));
  }

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<ConvTranspose>(*this); }

  Dim unpadded(size_t axis, const Dim& in, const Dim& kernel) const {
    return (in - 1) * window_.stride(axis) + (kernel - 1) * window_.dilation(axis) + 1 +
           (extra_.empty() ? 0 : extra_[axis]);
  }

  int64_t leading_pad(size_t axis, int64_t in, int64_t out, int64_t kernel) const {
    if (sizes_.empty() && !window_.is_same()) return window_.pad(axis);
    const int64_t total = std::max<int64_t>(unpadded(axis, in, kernel).value() - out, 0);
    return window_.padding == WindowAttributes::kSameUpper ? total / 2 : total - total / 2;
  }

  std::vector<Phase> phases_of(const Shape& input, const Shape& output, const TapClasses& classes) const {
    const size_t rank = classes.kernel.size();
    Shape counts;
    for (size_t axis = 0; axis < rank; ++axis) counts.push_back(std::min(window_.stride(axis), output[axis + 2]));
    std::vector<Phase> phases;
    for (int64_t index = 0; index < element_count(counts); ++index) {
      Phase phase = {{input[0], {}}, 0, 0};
      Shape first_taps;
      for (size_t axis = 0; axis < rank; ++axis) {
        const int64_t in = input[axis + 2];
        const int64_t out = output[axis + 2];
        const int64_t stride = window_.stride(axis);
        const int64_t dilation = window_.dilation(axis);
        const int64_t remainder = index / element_count(counts, axis + 1) % counts[axis];
        const int64_t position = remainder + leading_pad(axis, in, out, classes.kernel[axis]);
        int64_t tap = 0;
        while (tap < classes.counts[axis] && (position - tap * dilation) % stride != 0) ++tap;
        const bool is_reached = tap < classes.counts[axis];
        first_taps.push_back(is_reached ? tap : 0);
        phase.window.axes.push_back({in, ceil_div(out - remainder, stride), is_reached ? classes.taps(axis, tap) : 0, 1,
                                     -dilation * classes.periods[axis] / stride, (tap * dilation - position) / stride});
        phase.first_pixel = phase.first_pixel * out + remainder;
      }
      phase.weights_offset = classes.offset(first_taps);
      phases.push_back(std::move(phase));
    }
    return phases;
  }

  WindowAttributes window_;
  int64_t groups_;
  Shape extra_;
  Shape sizes_;
};

// In float64: adds up the products of each input pixel with each tap, which are its last input.
class FoldProducts final : public Operator {
 public:
  explicit FoldProducts(const Lowering& node) : Operator("ConvTranspose"), whole_(node) {}

  void infer_shapes(Inference& node) const override {
    Inference without_products = {{node.inputs.first(2), node.outputs}, node.assumptions};
    whole_.infer_shapes(without_products);
  }

  void run(Execution& node) const override {
    fold(whole_.inverse_window(node.in(0).shape, node.in(1).shape, node.out().shape), node.in(2), node.out(),
         node.team);
  }

 private:
  ConvTranspose whole_;
};

void lower_conv_transpose(Lowering& node) {
  if (node.type() != ElementType::Double)
    return node.finish(std::make_shared<ConvTranspose>(node), {node.input(0), node.input(1), node.input(2)});
  const int64_t groups = node.count("group", 1);
  Value* filter = split_axis(node, node.emit("Flatten", {node.input(1)}), 0, groups);
  Value* pixels = split_axis(node, flatten_pixels(node, node.input(0)), 1, groups);
  Value* products = node.emit("MatMul", {move_axis(node, filter, 1, 2), pixels});
  Value* y = node.add(std::make_shared<FoldProducts>(node), {node.input(0), node.input(1), products});
  node.finish({add_channel_bias(node, y, node.input(2))});
}

constexpr OperatorEntry kEntries[] = {{"ConvTranspose", 2, 3, lower_conv_transpose}};

}  // namespace

OperatorEntries conv_transpose_operators() { return kEntries; }

}  // namespace ortolan::engine
