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
  virtual void reduce(const Sliding& sliding, const Window& window, int64_t output_line, Range pixels) const = 0;
};

}  // namespace ortolan::engine
