#include "ops/convolution/conv.h"
#include "ops/elementwise/cast.h"
#include "ops/linear/matmul.h"
#include "ops/linear/narrow_matmul.h"
#include "ops/movement/reshape.h"
#include "ops/quantization/conversions.h"
#include "ops/quantization/integer_contraction.h"
#include "passes/passes.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

using Op = IntegerContraction;

// With more products than this, a sum could pass 32 bits.
constexpr int64_t kDeepestSum = INT32_MAX / (255 * 255);

std::optional<ByteCode> dequantized(const Value* x) {
  return produced_by<Dequantize>(x) ? constant_code(x->producer) : std::nullopt;
}
std::optional<ByteCode> quantizing(const Node* node) {
  return node && node->as<Quantize>() ? constant_code(node) : std::nullopt;
}

bool same_code(const std::optional<ByteCode>& a, const std::optional<ByteCode>& b) {
  return a && b && a->scale == b->scale && a->zero == b->zero && a->is_signed == b->is_signed;
}

// Whether an operand, broadcast to a rank, has one entry or one for each of the places along an axis.
bool varies_only_along(const Value* operand, size_t rank, size_t axis, const Dim& size) {
  if (!operand->fact.shape || operand->fact.rank() > rank) return false;
  const Dims& shape = *operand->fact.shape;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && (i + rank - shape.size() != axis || shape[i] != size)) return false;
  }
  return true;
}

// Widening a constant and then moving its axes is the same as the other way round.
void transpose_before_widening(Graph& graph, Node& node) {
  const Node* widening = node.inputs[0]->producer;
  if (widening == nullptr || !widens_a_weight(*widening)) return;
  const size_t rank = node.outputs[0]->fact.rank();
  const Axes order = node.as<Transpose>()->permutation(rank);
  std::vector<Value*> inputs;
  for (const Value* input : widening->inputs) {
    Tensor turned = *input->constant;
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t own = order[axis] - static_cast<int64_t>(rank - input->constant->rank());
      turned.shape.resize(rank);
      turned.strides.resize(rank);
      turned.shape[axis] = own < 0 ? 1 : input->constant->shape[own];
      turned.strides[axis] = own < 0 ? 0 : input->constant->strides[own];
    }
    inputs.push_back(graph.constant(std::move(turned)));
  }
  graph.replace(node.outputs[0], Builder(graph, &node, widening->origins).add(widening->op, inputs));
}

// Quantize(move(Dequantize(x))) with one code is move(x).
void skip_round_trip(Graph& graph, Node& node) {
  Value* x = node.inputs[0];
  Node* mover = x->producer;
  const bool moves = mover && x->use_count() == 1 && mover->outputs.size() == 1 &&
                     (mover->as<Transpose>() || mover->op->name() == "Reshape" || mover->op->name() == "Flatten" ||
                      mover->op->name() == "MaxPool");
  if (moves) x = mover->inputs[0];
  if (!same_code(dequantized(x), quantizing(&node))) return;
  Value* bytes = x->producer->inputs[0];
  if (moves) {
    std::vector<Value*> inputs = mover->inputs;
    inputs[0] = bytes;
    bytes = Builder(graph, &node, mover->origins).add(mover->op, inputs);
  }
  graph.replace(node.outputs[0], bytes);
}

// A product or convolution of two dequantized operands becomes one of integers, and then a scale.
void use_integers(Graph& graph, Node& node) {
  const Conv* conv = node.as<Conv>();
  const std::optional<ByteCode> left = dequantized(node.inputs[0]);
  const Node* right = node.inputs[1]->producer;
  if (!left || !right || !right->as<Dequantize>() || !widens_a_weight(*right) || !node.outputs[0]->fact.shape) return;
  const Tensor& weights = *right->inputs[0]->constant;
  const size_t axis = conv ? 0 : 1;
  if ((!conv && weights.rank() != 2) || weights.count() == 0 || weights.count() / weights.shape[axis] > kDeepestSum)
    return;
  for (const size_t input : {1, 2}) {
    if (!varies_only_along(right->inputs[input], weights.rank(), axis, weights.shape[axis])) return;
  }
  std::vector<double> scales = to_vector<double>(*right->inputs[1]->constant);
  const std::vector<double> zeros = to_vector<double>(*right->inputs[2]->constant);
  const Tensor zero_points = make_tensor<double>(weights.type, {std::ssize(zeros)}, zeros);
  if (to_vector<double>(zero_points) != zeros) return;
  for (double& scale : scales) scale *= left->scale;

  Builder builder(graph, &node, node.origins);
  Value* bytes = node.inputs[0]->producer->inputs[0];
  const OperatorPtr op = conv ? integer_convolution(conv->window, conv->groups) : integer_matmul();
  graph.replace(
      node.outputs[0],
      builder.add(static_cast<const Op&>(*op).with_stages({.is_scaled = true}),
                  {bytes, right->inputs[0], builder.scalar(bytes->fact.type, left->zero), graph.constant(zero_points),
                   nullptr, graph.constant(make_tensor<double>(ElementType::Float, {std::ssize(scales)}, scales)),
                   conv ? node.inputs[2] : nullptr, nullptr}));
}

void keep_halves(Graph& graph, Node& node) {
  const Node* cast = node.inputs[1]->producer;
  if (!cast || cast->as<Dequantize>() || !widens_a_weight(*cast) || node.inputs[1]->fact.rank() != 2 ||
      cast->inputs[0]->constant->count() == 0)
    return;
  Builder builder(graph, &node, node.origins);
  graph.replace(node.outputs[0], half_product(builder, node.inputs[0], cast->inputs[0]));
}

// Follows the result of an integer contraction for as long as it can take the next node on board.
class Absorber {
 public:
  Absorber(Graph& graph, Node& host)
      : graph_(graph), host_(host), op_(*host.as<Op>()), state_{op_.stages(), host.inputs, host.outputs[0], {&host}} {}

  void run() {
    const Fact& right = host_.inputs[Op::kRight]->fact;
    if (!state_.result->fact.shape || !right.shape || right.rank() < 2) return;
    if (!state_.stages.is_scaled) {
      take_per_column("Add", Op::kIntegerBias);
      Node* cast = next("Cast");
      if (cast == nullptr || cast->outputs[0]->fact.type != ElementType::Float) return;
      take(cast);
      state_.stages.is_scaled = true;
      take_per_column("Mul", Op::kScale);
    }
    take_per_column("Add", Op::kBias);

    // What follows is worth taking only if it ends in bytes.
    const State floats = state_;
    if (take_quantization()) {
      const State bytes = state_;
      if (!take_way_back() || !take_residual() || !take_quantization()) state_ = bytes;
    } else if (state_ = floats; !take_residual() || !take_quantization()) {
      state_ = floats;
    }
    if (state_.nodes.size() == 1) return;
    Builder builder(graph_, state_.nodes.back(), merged_origins(state_.nodes));
    graph_.replace(state_.result, builder.add(op_.with_stages(state_.stages), state_.inputs));
  }

 private:
  struct State {
    Op::Stages stages;
    std::vector<Value*> inputs;
    Value* result;
    std::vector<Node*> nodes;
  };

  Node* next(std::string_view name) const {
    Node* user = state_.result->sole_user();
    return user && user->op->name() == name ? user : nullptr;
  }

  Value* other_operand(const Node& node) const { return node.inputs[node.inputs[0] == state_.result ? 1 : 0]; }

  void take(Node* node) {
    state_.nodes.push_back(node);
    state_.result = node->outputs[0];
  }

  void take_per_column(std::string_view name, Op::Input input) {
    Node* node = next(name);
    const Dims& shape = *state_.result->fact.shape;
    const size_t axis = op_.column_axis(shape.size());
    if (node == nullptr || state_.inputs[input] ||
        !varies_only_along(other_operand(*node), shape.size(), axis, shape[axis]))
      return;
    state_.inputs[input] = other_operand(*node);
    take(node);
  }

  bool take_quantization() {
    if (Node* clamp = next("Clamp")) {
      state_.stages.low = clamp->as<Elementwise>()->parameters.p;
      state_.stages.high = clamp->as<Elementwise>()->parameters.q;
      take(clamp);
    }
    Node* quantize = next("Quantize");
    state_.stages.quantized = quantizing(quantize);
    if (state_.stages.quantized) take(quantize);
    return state_.stages.quantized && state_.stages.low <= state_.stages.high;
  }

  bool take_way_back() {
    Node* back = next("Dequantize");
    Op::Stages& stages = state_.stages;
    if (back == nullptr || !same_code(constant_code(back), stages.quantized)) return false;
    stages.inner = stages.quantized;
    stages.inner_low = std::exchange(stages.low, -kInfinity);
    stages.inner_high = std::exchange(stages.high, kInfinity);
    take(back);
    return true;
  }

  bool take_residual() {
    Node* add = next("Add");
    Value* other = add ? other_operand(*add) : nullptr;
    const std::optional<ByteCode> code = other ? dequantized(other) : std::nullopt;
    if (!code || !other->fact.shape || !graph_.assumptions.equal(*other->fact.shape, *state_.result->fact.shape))
      return false;
    state_.stages.residual = *code;
    state_.inputs[Op::kResidual] = other->producer->inputs[0];
    take(add);
    return true;
  }

  Graph& graph_;
  Node& host_;
  const Op& op_;
  State state_;
};

}  // namespace

bool widens_a_weight(const Node& node) {
  const bool is_cast = node.op->name() == "Cast" && kHalfFloats.contains(node.inputs[0]->fact.type) &&
                       node.outputs[0]->fact.type == ElementType::Float;
  return (is_cast || node.as<Dequantize>()) &&
         std::ranges::all_of(node.inputs, [](const Value* input) { return input->constant.has_value(); }) &&
         node.inputs[0]->fact.rank() >= 2;
}

void keep_weights_narrow(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->is_erased()) continue;
    if (node->as<Transpose>()) {
      transpose_before_widening(graph, *node);
    } else if (node->as<Quantize>()) {
      skip_round_trip(graph, *node);
    } else if (node->as<Conv>() || node->as<MatMul>()) {
      use_integers(graph, *node);
      if (!node->is_erased() && node->as<MatMul>()) keep_halves(graph, *node);
    }
  }
}

void fuse_quantized(Graph& graph) {
  // Of two branches that meet in a sum, the later one takes it.
  const std::vector<Node*> nodes = graph.nodes();
  for (Node* node : std::views::reverse(nodes)) {
    if (!node->is_erased() && node->as<Op>()) Absorber(graph, *node).run();
  }
}

}  // namespace ortolan::engine
