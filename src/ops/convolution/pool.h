#pragma once

#include "ops/convolution/window.h"

namespace ortolan::engine {

class Pool : public Operator {
 public:
  Pool(std::string_view name, const Lowering& node);

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  Window resolve(const Ports<Tensor>& node) const {
    return attributes.resolve(node.in(0).shape, node.out().shape, attributes.kernel.data());
  }

  // Computes float32 pixels of one output line into `out`. `line(n)` is where input line n starts.
  void run_line(const Window& window, int64_t output_line, Range pixels, FunctionRef<Pixels(int64_t)> line,
                int64_t channels, float* out, Window::Rows& rows) const;

  const WindowAttributes attributes;

 private:
  // Whether the input is pooled plane by plane as it lies, which saves making it channels-last and back.
  bool takes_planes(const Ports<Tensor>& node) const;
  void run_on_planes(const Window& window, Execution& node) const;

  virtual bool takes_largest() const = 0;
  // The part of an output's divisor that comes from its position on one axis.
  virtual int64_t divisor(const Window& /*window*/, size_t /*axis*/, int64_t /*position*/) const { return 1; }
  virtual void reduce(const Sliding& sliding, const Window& window, int64_t output_line, Range pixels) const = 0;
};

}  // namespace ortolan::engine
