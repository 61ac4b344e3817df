#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// softmax(q * keys * scale + bias) * values, a tile at a time, so that the scores never leave the cache.
//
// The inputs are q [.., queries, depth], keys [.., depth, length], values [.., length, width] and an optional bias.
// They broadcast as they would in the separate operators, which is also how heads share keys and values.
class Attention final : public Operator {
 public:
  // A bias this low is a mask: whatever the score, the key gets a weight of exactly zero.
  static constexpr float kMask = -1e30F;

  // With `zero_for_nan`, a query whose softmax is NaN, as when all its keys are masked with -inf, gives zeros.
  Attention(float scale, bool zero_for_nan) : Operator("Attention"), scale(scale), zero_for_nan(zero_for_nan) {}

  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  const float scale;
  const bool zero_for_nan;
};

}  // namespace ortolan::engine
