#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/log.h"
#include "base/scratch.h"
#include "base/team.h"
#include "graph/assumptions.h"
#include "graph/fact.h"

namespace ortolan::engine {

// A node's inputs and outputs as one stage sees them. An omitted optional input is null.
template <class T>
struct Ports {
  std::span<const T* const> inputs;
  std::span<T* const> outputs;

  bool has(size_t input) const { return input < inputs.size() && inputs[input] != nullptr; }
  const T& in(size_t input) const { return *inputs[input]; }
  T& out(size_t output = 0) const { return *outputs[output]; }
};

// Types and shapes: symbolic at load, and concrete whenever a run brings new input shapes.
struct Inference : Ports<Fact> {
  Assumptions& assumptions;

  const Dims& shape(size_t input) const { return *in(input).shape; }

  // The elements of an input, as far as they are known. A rule that gets none leaves its output unknown, and is asked
  // again in the middle of the run.
  std::optional<Dims> elements(size_t input) const;
  std::optional<Shape> integers(size_t input) const;
  std::optional<std::vector<double>> numbers(size_t input) const;

  // These pass over an omitted input.
  void expect_type(size_t input, TypeSet allowed) const;
  void expect_same_type(size_t input, size_t other) const;
  void expect_rank(size_t input, size_t least, size_t most) const;
  // Unknown dimensions match any size.
  void expect_shape(size_t input, const Dims& wanted) const;
  // One element, of any rank.
  void expect_scalar(size_t input) const;
};

// Where the elements lie. Outputs arrive with their shapes, and with row-major strides that the operator may replace by
// any other dense order. Inputs come with whatever strides they have, unless the operator requires others.
struct Arrangement : Ports<Tensor> {
  struct Copy {
    size_t input;
    Shape shape;
    Strides strides;
  };

  const Inference& facts;

  // Outputs that are views of input 0, at these offsets, after any copy of it. Such an operator is never run.
  SmallVector<int64_t, 4> view_offsets = {};
  std::vector<Copy> copies = {};
  // Inputs that output 0 may replace, if they have its layout and are not needed afterwards.
  SmallVector<size_t, 4> overwritable = {};

  void require_dense(size_t input);
  void require_order(size_t input, const Axes& order);
  // Rows with any one stride, each contiguous along `column_axis`.
  void require_rows(size_t input, size_t column_axis);
  // Always copies, broadcasting to the shape and layout of output 0.
  void require_like_output(size_t input) { copies.push_back({input, out().shape, out().strides}); }

  // Makes the next output a view.
  void view(Strides strides, int64_t offset = 0);
};

// Room for what an operator works out from its ports' shapes and strides. It is emptied when those may have changed.
struct Memo {
  alignas(8) std::byte bytes[248];
  bool is_filled = false;
};

// One run of one operator.
struct Execution : Ports<Tensor> {
  Team& team;
  Scratch& scratch;
  const Logger* logger = nullptr;

  Memo* memo = nullptr;

  // For the profile: the floating-point operations performed, and how.
  double operations = 0;
  std::string_view method = {};

  // What `make` gave when it was last called for these shapes and strides. It must not depend on addresses or values.
  template <class Make>
  auto remembered(const Make& make) const {
    using T = decltype(make());
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(Memo::bytes));
    if (memo == nullptr) return make();
    if (!memo->is_filled) new (memo->bytes) T(make());
    memo->is_filled = true;
    return *std::launder(reinterpret_cast<T*>(memo->bytes));
  }

  // For an AllocatingOperator.
  Tensor& allocate_output(size_t output, const Shape& shape) const;

  // The first element of an input.
  int64_t integer(size_t input) const;
  double number(size_t input) const;
};

// A constant input in the form that a kernel reads. Packings of one constant with the same `form` are shared.
struct Packing {
  size_t input;
  std::string form;
  int64_t bytes;
  // The source may be unaligned, with any strides.
  std::function<void(const Tensor& source, std::byte* packed)> write;
  std::shared_ptr<PackedState> state = std::make_shared<PackedState>();
};

// One meaning of one operation, with its attributes. It is immutable: programs and threads share it.
class Operator {
 public:
  explicit Operator(std::string_view name) : name_(name) {}
  virtual ~Operator() = default;

  std::string_view name() const { return name_; }

  // Checks the input types and sets the output types, once, at load. By default every output has the type of input 0.
  virtual void infer_types(Inference& node) const;

  // Called only when the rank of every input is known. It must reject whatever `run` could not handle safely.
  virtual void infer_shapes(Inference& node) const = 0;

  // By default every input must be row-major.
  virtual void arrange(Arrangement& node) const;

  // Not called if all outputs are empty, or if the shape rule already gave their elements.
  virtual void run(Execution& node) const = 0;

  virtual std::optional<Packing> packing(const Inference& /*node*/) const { return std::nullopt; }

  // Whether the same inputs always give the same outputs. If not, it is neither folded nor merged with a twin.
  virtual bool is_repeatable() const { return true; }
  virtual bool allocates_outputs() const { return false; }

 private:
  std::string_view name_;
};

using OperatorPtr = std::shared_ptr<const Operator>;

// An operator whose outputs only show input 0 through other strides.
class ViewOperator : public Operator {
 public:
  using Operator::Operator;

  void arrange(Arrangement& node) const override = 0;
  void run(Execution& /*node*/) const final {}
};

// An operator that learns its outputs' shapes only by running. It gives each a dense tensor with an owner.
class AllocatingOperator : public Operator {
 public:
  using Operator::Operator;

  bool allocates_outputs() const final { return true; }
};

// Runs the shape rule after forgetting what the outputs held, and drops elements that an output cannot carry.
void apply_shape_rule(const Operator& op, Inference& node);

// Gives `tensor` the type and shape of `fact`, row-major. Returns false if the shape is not fully known.
bool adopt_shape(const Fact& fact, Tensor& tensor);

}  // namespace ortolan::engine
