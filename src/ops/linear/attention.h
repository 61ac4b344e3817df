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

  // The queries that give zeros in place of NaN: none, those whose keys are all masked with -inf, or all.
  enum Zeros { kNever, kIfMasked, kIfNan };

  Attention(float scale, Zeros zeros) : Operator("Attention"), scale(scale), zeros(zeros) {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  const float scale;
  const Zeros zeros;
};

}  // namespace ortolan::engine
