#pragma once

#include "ops/convolution/winograd.h"

namespace ortolan::engine {

// The inputs are the images, the filter and an optional bias. The output is channels-last.
class Conv final : public Contraction {
 public:
  Conv(WindowAttributes window, int64_t groups) : Contraction("Conv", 3), window(std::move(window)), groups(groups) {}

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;
  std::optional<Packing> packing(const Inference& node) const override;
  std::optional<Fusion> fusion(const Ports<Fact>& node) const override;

  // The job of one run, for packed or freshly packed weights. Its input channels are those of one group, and so are its
  // output channels unless it is depthwise.
  ConvolutionJob job(const Ports<Tensor>& node, const Window& resolved, const float* weights,
                     const BoundEpilogue& epilogue) const;

  // Groups of one channel, or of so few that a product for each would leave most of a vector empty. They slide along a
  // line with the channels of several groups side by side.
  bool is_depthwise(const Shape& filter) const;

  const WindowAttributes window;
  const int64_t groups;

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<Conv>(*this); }

  int64_t packed_size(const Shape& filter) const;
  void pack(const Tensor& filter, float* packed) const;
};

// Checks the filter, which is input 1, against the images.
Dims convolution_shape(const WindowAttributes& window, int64_t groups, const Inference& node);

// Computes the pixels of one output line of a depthwise job into `out`. `line(n)` is where input line n starts.
void run_depthwise_line(const ConvolutionJob& job, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line,
                        Pixels out, Window::Rows& rows);

}  // namespace ortolan::engine
