#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// A convolution, then a depthwise convolution or a pool, and perhaps a pointwise convolution, over two-dimensional
// images. They run a few lines at a time, so that the wide tensors between them never leave the core's cache.
//
// The inputs are those of each layer in turn, without the first input of all layers but the first. Filters must be
// packed, and every convolution must be ungrouped or depthwise.
class LayerChain final : public Operator {
 public:
  struct Layer {
    OperatorPtr op;
    size_t input_count;  // as a node of its own
  };

  explicit LayerChain(std::vector<Layer> layers) : Operator("LayerChain"), layers_(std::move(layers)) {}

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

 private:
  std::vector<Layer> layers_;
};

}  // namespace ortolan::engine
