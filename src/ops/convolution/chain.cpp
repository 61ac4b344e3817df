#include "ops/convolution/chain.h"

#include <array>

#include "base/cpu.h"
#include "ops/convolution/conv.h"
#include "ops/convolution/direct.h"
#include "ops/convolution/pool.h"
#include "ops/linear/blocking.h"

namespace ortolan::engine {
namespace {

using Layers = std::vector<LayerChain::Layer>;

// The chain's inputs and output dealt out to its layers, with values of its own between them.
template <class T>
class Wiring {
 public:
  Wiring(const Layers& layers, const Ports<T>& node) {
    const auto* next = node.inputs.data();
    for (size_t i = 0; i < layers.size(); ++i) {
      inputs_[i].push_back(i == 0 ? *next++ : outputs_[i - 1]);
      first_own_[i] = next - node.inputs.data();
      while (inputs_[i].size() < layers[i].input_count) inputs_[i].push_back(*next++);
      outputs_[i] = i + 1 == layers.size() ? node.outputs[0] : &between_[i];
    }
  }
  Wiring(const Wiring&) = delete;
  Wiring& operator=(const Wiring&) = delete;
  ~Wiring() = default;

  Ports<T> operator[](size_t layer) const { return {inputs_[layer], {&outputs_[layer], 1}}; }
  // The chain's number for an input of a layer.
  size_t outer_input(size_t layer, size_t input) const { return first_own_[layer] + input - 1; }

 private:
  std::array<SmallVector<const T*, 8>, 3> inputs_;
  std::array<size_t, 3> first_own_{};
  std::array<T*, 3> outputs_{};
  std::array<T, 2> between_;
};

// Gives the tensors between the layers their shapes and channels-last strides, but no memory.
void describe_between(const Layers& layers, const Wiring<Tensor>& wiring) {
  for (size_t i = 0; i + 1 < layers.size(); ++i) {
    const Ports<Tensor> layer = wiring[i];
    const auto* conv = dynamic_cast<const Conv*>(layers[i].op.get());
    const WindowAttributes& window = conv ? conv->window : static_cast<const Pool&>(*layers[i].op).attributes;
    const Shape& x = layer.in(0).shape;
    const int64_t* kernel = conv ? layer.in(1).shape.data() + 2 : window.kernel.data();
    const Dims shape =
        window.output_shape(Dims(x.begin(), x.end()), conv ? layer.in(1).shape[0] : x[1], Dims(kernel, kernel + 2));
    layer.out() = Tensor::borrow(ElementType::Float, *to_constants(shape), nullptr);
    layer.out().strides = dense_strides(layer.out().shape, with_innermost(4, 1));
  }
}

struct BoundConv {
  BoundConv(const Operator& op, const Ports<Tensor>& node)
      : conv(static_cast<const Conv&>(op)),
        window(conv.window.resolve(node.in(0).shape, node.out().shape, node.in(1).shape.data() + 2)),
        epilogue(conv, node, 1, node.has(2) ? node.in(2).as<float>() : nullptr),
        job(conv.job(node, window, node.in(1).as<float>(), epilogue)) {}

  void compute(const DirectConvolution& direct, Pixels input, Range pixels, int64_t first_pixel, float* out,
               int member) const {
    const int64_t channels = job.output_channels;
    direct.compute(window, input, pixels,
                   {.columns = channels,
                    .b = job.weights,
                    .c = out,
                    .c_stride = channels,
                    .finish = epilogue.finish(first_pixel, 0)},
                   member);
    epilogue.run_program(out, channels, first_pixel, pixels.size(), {0, channels});
  }

  int64_t weights() const { return window.taps() * job.input_channels * job.output_channels; }
  double multiplications() const {
    return static_cast<double>(window.output_pixels()) * static_cast<double>(weights());
  }

  const Conv& conv;
  Window window;
  BoundEpilogue epilogue;
  ConvolutionJob job;
};

// Each thread takes consecutive output lines, and keeps the last few lines of the first layer in a ring.
class BandedRun {
 public:
  BandedRun(const Layers& layers, const Wiring<Tensor>& wiring, Execution& node)
      : first_(*layers[0].op, wiring[0]),
        pool_(dynamic_cast<const Pool*>(layers[1].op.get())),
        channels_(first_.job.output_channels),
        node_(node) {
    if (pool_ == nullptr) depthwise_.emplace(*layers[1].op, wiring[1]);
    if (layers.size() > 2) last_.emplace(*layers[2].op, wiring[2]);
    window_ = pool_ ? pool_->resolve(wiring[1]) : depthwise_->window;
    ring_lines_ = (window_.axes[0].kernel - 1) * window_.axes[0].dilation + 1;
  }

  // Short lines would make poor tiles, and tensors that fit the cache anyway have nothing to gain. Every line reads all
  // the weights, so those must stay in the cache too.
  bool pays() const {
    if (4 * (first_.weights() + (last_ ? last_->weights() : 0)) > core_cache_bytes() / 3) return false;
    const int64_t line_bytes = window_.last().in * channels_ * 4;
    return window_.axes.size() == 2 && first_.window.axes.size() == 2 && window_.last().out >= 4 * kTileRows &&
           window_.axes[0].out >= 4 * node_.team.size() &&
           ring_lines_ <= core_cache_bytes() / std::max<int64_t>(line_bytes, 1) &&
           window_.images * window_.axes[0].in * line_bytes > core_cache_bytes();
  }

  void run() {
    Team& team = node_.team;
    const WindowAxis& y = window_.axes[0];
    const WindowAxis& x = window_.last();
    const DirectConvolution first_direct(first_.window, first_.job.input_channels, x.in, node_);
    const std::optional<DirectConvolution> last_direct =
        last_ ? std::optional(DirectConvolution(last_->window, channels_, x.out, node_)) : std::nullopt;
    const PerMember<float> rings = node_.scratch.take_for_each<float>(team.size(), ring_lines_ * x.in * channels_);
    const PerMember<float> bands = node_.scratch.take_for_each<float>(team.size(), x.out * channels_);
    // Which line each place of a ring holds. It outlasts a chunk, so a thread that goes on with the next computes
    // nothing twice.
    const PerMember<int64_t> held = node_.scratch.take_for_each<int64_t>(team.size(), ring_lines_);
    for (int member = 0; member < team.size(); ++member) std::fill_n(held[member], ring_lines_, -1);

    const double multiplications = first_.multiplications() + (depthwise_ ? depthwise_->multiplications() : 0) +
                                   (last_ ? last_->multiplications() : 0);
    const int64_t lines = window_.images * y.out;
    const int64_t chunks = team.chunks_for(lines / 4, multiply_cycles(multiplications));
    team.for_each(chunks, [&](int64_t chunk, int member) {
      const FloatMode mode(FloatMode::kFlush);
      const auto line_at = [&](int64_t line) {
        float* place = rings[member] + line % ring_lines_ * x.in * channels_;
        if (std::exchange(held[member][line % ring_lines_], line) != line) {
          first_.compute(first_direct, first_.job.input, {line * x.in, (line + 1) * x.in}, line * x.in, place, member);
        }
        return Pixels{place, channels_};
      };
      Window::Rows rows;
      const Range range = part_of(lines, chunks, chunk);
      for (int64_t line = range.begin; line < range.end; ++line) {
        float* out = node_.out().as<float>() + line * x.out * node_.out().shape[1];
        float* middle = last_ ? bands[member] : out;
        if (pool_) pool_->run_line(window_, line, {0, x.out}, line_at, channels_, middle, rows);
        if (depthwise_) run_depthwise_line(depthwise_->job, line, {0, x.out}, line_at, {middle, channels_}, rows);
        if (last_) last_->compute(*last_direct, {middle, channels_}, {0, x.out}, line * x.out, out, member);
      }
    });
    node_.operations = 2 * multiplications;
    node_.method = "in bands";
  }

 private:
  BoundConv first_;
  const Pool* pool_;
  std::optional<BoundConv> depthwise_;
  std::optional<BoundConv> last_;
  Window window_;
  int64_t channels_;
  int64_t ring_lines_;
  Execution& node_;
};

}  // namespace

void LayerChain::infer_shapes(Inference& node) const {
  const Wiring<Fact> wiring(layers_, node);
  for (size_t i = 0; i < layers_.size(); ++i) {
    Inference layer{wiring[i], node.assumptions};
    layers_[i].op->infer_shapes(layer);
  }
}

void LayerChain::arrange(Arrangement& node) const {
  const Wiring<Tensor> wiring(layers_, node);
  describe_between(layers_, wiring);
  for (size_t i = 0; i < layers_.size(); ++i) {
    Arrangement layer{wiring[i], node.facts};
    layers_[i].op->arrange(layer);
    for (Arrangement::Copy& copy : layer.copies) {
      copy.input = wiring.outer_input(i, copy.input);
      node.copies.push_back(std::move(copy));
    }
  }
}

void LayerChain::run(Execution& node) const {
  const Wiring<Tensor> wiring(layers_, node);
  describe_between(layers_, wiring);
  if (BandedRun banded(layers_, wiring, node); banded.pays()) return banded.run();
  for (size_t i = 0; i < layers_.size(); ++i) {
    Execution layer{wiring[i], node.team, node.scratch};
    if (i + 1 < layers_.size()) layer.out().data = node.scratch.take<std::byte>(layer.out().bytes());
    if (layer.out().count() > 0) layers_[i].op->run(layer);
    node.operations += layer.operations;
  }
}

}  // namespace ortolan::engine
