#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// The inputs are the data, the pads, and optionally the fill value and the axes.
class Pad final : public Operator {
 public:
  enum Mode { kConstant, kReflect, kEdge, kWrap };

  explicit Pad(Mode mode) : Operator("Pad"), mode(mode) {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  const Mode mode;
};

}  // namespace ortolan::engine
