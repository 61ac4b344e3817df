#pragma once

#include "graph/operator.h"

namespace ortolan::engine {

// Its optional second input lists the axes.
class Reduce final : public Operator {
 public:
  enum Kind { kSum, kMean, kProduct, kMax, kMin };
  // What no axes, or an empty list of them, stand for.
  enum Default { kAllAxes, kNoAxes, kSpatialAxes };

  Reduce(Kind kind, bool keeps_axes, Default without_axes);

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  SmallVector<bool, 8> reduced_axes(const Shape& listed, size_t rank) const;

  const Kind kind;
  const bool keeps_axes;

 private:
  Default without_axes_;
};

}  // namespace ortolan::engine
