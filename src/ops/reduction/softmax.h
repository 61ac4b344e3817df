#pragma once

#include "graph/graph.h"

namespace ortolan::engine {

class Softmax final : public Operator {
 public:
  // Before opset 13, all axes from `axis` on count as one.
  Softmax(bool takes_log, int64_t axis, bool spans_rest)
      : Operator(takes_log ? "LogSoftmax" : "Softmax"), takes_log_(takes_log), axis_(axis), spans_rest_(spans_rest) {}

  void infer_types(Inference& node) const override;
  void infer_shapes(Inference& node) const override;
  void arrange(Arrangement& node) const override;
  void run(Execution& node) const override;

  bool is_along_last_axis(size_t rank) const { return checked_axis(axis_, rank) + 1 == rank; }

 private:
  bool takes_log_;
  int64_t axis_;
  bool spans_rest_;
};

// Of float32 or float64.
Value* log_softmax(Builder& builder, Value* x, int64_t axis);

}  // namespace ortolan::engine
