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

  // The job of one run, for packed or freshly packed weights. With groups, its channel counts are those of one group.
  ConvolutionJob job(const Ports<Tensor>& node, const Window& resolved, const float* weights, const BoundEpilogue& epilogue) const;

  // Each output channel reads one input channel, and each input channel feeds one output.
  bool is_depthwise(const Shape& filter) const { return filter[1] == 1 && filter[0] == groups; }

  const WindowAttributes window;
  const int64_t groups;

 private:
  std::shared_ptr<Contraction> copy() const override { return std::make_shared<Conv>(*this); }

  int64_t packed_size(const Shape& filter) const;
  void pack(const Tensor& filter, float* packed) const;
};

// Computes the pixels of one output line of a depthwise job into `out`. `line(n)` is where input line n starts.
void run_depthwise_line(const ConvolutionJob& job, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line, Pixels out, Window::Rows& rows);

// The `group` attribute, checked.
int64_t group_count(const Lowering& node);

}  // namespace ortolan::engine
