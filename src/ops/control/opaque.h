#pragma once

#include "graph/lowering.h"
#include "tensor/widen.h"

namespace ortolan::engine {

// An operator of whose outputs no more is known before it runs than the facts that its lowering states.
class Opaque : public AllocatingOperator {
 public:
  Opaque(std::string_view name, const std::vector<Fact>& results) : AllocatingOperator(name) {
    for (const Fact& result : results) results_.push_back(common_fact(result, result));
  }

  void infer_types(Inference& node) const final {
    for (size_t i = 0; i < results_.size(); ++i)
      node.out(i) = {.type = results_[i].type, .container = results_[i].container};
  }

  void infer_shapes(Inference& node) const final {
    for (size_t i = 0; i < results_.size(); ++i) node.out(i).shape = results_[i].shape;
  }

  const std::vector<Fact>& results() const { return results_; }

 private:
  std::vector<Fact> results_;
};

// Ends a lowering with an opaque operator of one output, which `compute` gives as a dense tensor with an owner.
inline void finish_opaque(Lowering& node, std::string_view name, const Fact& result,
                          std::function<Tensor(Execution&)> compute) {
  class Computed final : public Opaque {
   public:
    Computed(std::string_view name, const Fact& result, std::function<Tensor(Execution&)> compute)
        : Opaque(name, {result}), compute_(std::move(compute)) {}

    void run(Execution& node) const override { node.out() = compute_(node); }

   private:
    std::function<Tensor(Execution&)> compute_;
  };
  node.finish(std::make_shared<Computed>(name, result, std::move(compute)));
}

inline Fact container_fact(const ContainerType& type) {
  return {.type = ElementType::Container, .shape = Dims(), .container = type};
}

// A tensor of which only the type and perhaps the rank are known. A negative rank is unknown.
inline Fact tensor_fact(ElementType type, int64_t rank) {
  return {.type = type, .shape = rank < 0 ? std::nullopt : std::optional(Dims(rank, Dim::unknown()))};
}

inline int8_t rank_of(const Fact& fact) {
  return fact.shape ? static_cast<int8_t>(fact.rank()) : ContainerType::kAnyRank;
}

// The value of a condition, a count or a position.
inline int64_t only_integer(const Tensor& tensor, std::string_view what) {
  check(tensor.count() == 1, "{} has the shape {}, but must be a scalar", what, tensor.shape);
  int64_t value = 0;
  widen(tensor.type, tensor.data, 1, 1, &value);
  return value;
}

}  // namespace ortolan::engine
