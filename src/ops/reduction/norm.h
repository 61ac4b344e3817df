#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// Normalizes over the axes from `axis` on. Without `centred` it is the root-mean-square norm. The scale and bias inputs
// are optional, and so are the outputs for the mean and the inverse standard deviation.
class LayerNorm final : public Operator {
 public:
  LayerNorm(int64_t axis, float epsilon, bool centred)
      : Operator(centred ? "LayerNorm" : "RMSNorm"), axis_(axis), epsilon_(epsilon), centred_(centred) {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

 private:
  int64_t axis_;
  float epsilon_;
  bool centred_;
};

// Normalizes each image over groups of channels. Zero groups means one for each channel. The scale and the bias have
// one entry for each channel, or for each group.
class GroupNorm final : public Operator {
 public:
  GroupNorm(int64_t groups, float epsilon) : Operator("GroupNorm"), groups(groups), epsilon(epsilon) {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  const int64_t groups;
  const float epsilon;
};

}  // namespace ortolan::engine
