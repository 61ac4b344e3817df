#include <cmath>
#include <numeric>

#include "kernels/dispatch.h"
#include "ops/elementwise/functions.h"
#include "ops/linear/blocking.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/widen.h"

// RNN, GRU and LSTM. What the inputs add to the gates is one product for all steps, made before the recurrence.
namespace ortolan::engine {
namespace {

struct Activation {
  const Function* function;
  Parameters parameters;

  template <class T>
  void apply(T* x, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      if (function->opcode) {
        const Instruction step = {.opcode = *function->opcode, .p = parameters.p, .q = parameters.q};
        const Operand operand = {x, 0, 1};
        return kernels().run_program(&step, 1, &operand, 1, count, x, 0);
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      double value = x[i];
      std::get<Function::Loop<double>>(function->loops)(&value, &value, 1, parameters, &value);
      x[i] = static_cast<T>(value);
    }
  }
};

struct Cell {
  enum Kind { kSimple, kGru, kLstm };

  Kind kind;
  bool is_reversed;
  std::vector<Activation> activations;
  float clip;
  bool couples_gates;  // an LSTM forgets as much as it takes in
  bool resets_late;    // a GRU applies its reset gate after the product

  int64_t gates() const { return kind == kSimple ? 1 : kind == kGru ? 3 : 4; }
  // The gates that one product with the state serves. After an early reset, a GRU's last gate needs its own.
  int64_t first_gates() const { return kind == kGru && !resets_late ? 2 : gates(); }
};

// The inputs of a Recurrence. `kExtra` holds an LSTM's peepholes, or the bias inside a GRU's late reset.
enum Input { kProjected, kWeights, kLengths, kHidden, kMemory, kExtra };

void pack_weights(const Cell& cell, const Tensor& weights, float* packed) {
  const int64_t size = weights.shape[1];
  for (const Range gates : {Range{0, cell.first_gates()}, Range{cell.first_gates(), cell.gates()}}) {
    if (gates.size() == 0) continue;
    kernels().pack(weights.slice(0, gates.begin * size, 1).data, size, gates.size() * size, weights.strides[1],
                   weights.strides[0], packed + packed_floats(size, gates.begin * size));
  }
}

int64_t packed_size(const Cell& cell, int64_t size) {
  return packed_floats(size, cell.first_gates() * size) +
         packed_floats(size, (cell.gates() - cell.first_gates()) * size);
}

// out = a op b, where `out` may be either.
template <Opcode kOpcode, class T>
void combine(const T* a, const T* b, int64_t count, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr Instruction kStep = {.opcode = kOpcode, .a = 0, .b = 1};
    const Operand operands[] = {{a, 0, 1}, {b, 0, 1}};
    kernels().run_program(&kStep, 1, operands, 1, count, out, 0);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = kOpcode == Opcode::Add ? a[i] + b[i] : a[i] * b[i];
  }
}

// out = (1 - share) * rest + share * part
template <class T>
void blend(const T* share, const T* part, const T* rest, int64_t count, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr uint8_t kFirst = kProgramInputs;
    constexpr uint8_t kSecond = kProgramInputs + 1;
    constexpr Instruction kSteps[] = {{Opcode::Sub, kFirst, 3, 0},
                                      {Opcode::Mul, kFirst, kFirst, 2},
                                      {Opcode::Mul, kSecond, 0, 1},
                                      {Opcode::Add, kFirst, kFirst, kSecond}};
    const float one = 1;
    const Operand operands[] = {{share, 0, 1}, {part, 0, 1}, {rest, 0, 1}, {&one, 0, 0}};
    kernels().run_program(kSteps, std::size(kSteps), operands, 1, count, out, 0);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = (1 - share[i]) * rest[i] + share[i] * part[i];
  }
}

template <class T>
class Steps {
 public:
  Steps(const Cell& cell, Execution& node)
      : cell_(cell),
        node_(node),
        steps_(node.in(0).shape[0]),
        batch_(node.in(0).shape[1]),
        size_(node.in(kWeights).shape[1]),
        width_(cell.gates() * size_),
        hidden_(node.out(1).as<T>()),
        memory_(node.out(2).as<T>()),
        gates_(node.scratch.take<T>(batch_ * width_)),
        spare_(node.scratch.take<T>(batch_ * size_)),
        lengths_(node.scratch.take<int64_t>(batch_)),
        weights_(node.in(kWeights).as<T>()),
        extra_(node.has(kExtra) ? node.in(kExtra).as<T>() : nullptr) {
    if constexpr (std::is_same_v<T, float>) {
      if (!node.in(kWeights).packed)
        pack_weights(cell, node.in(kWeights), weights_ = node.scratch.take<float>(packed_size(cell, size_)));
    }
    std::fill_n(lengths_, batch_, steps_);
    if (node.has(kLengths)) widen(node.in(kLengths).type, node.in(kLengths).data, 1, batch_, lengths_);
    for (int64_t row = 0; row < batch_; ++row) {
      check(lengths_[row] >= 0 && lengths_[row] <= steps_, "the length {} is out of range for {} steps", lengths_[row],
            steps_);
      for (const auto& [input, state] : {std::pair(kHidden, hidden_), std::pair(kMemory, memory_)}) {
        const bool is_given = node.has(input) && (lengths_[row] > 0 || !node.has(kLengths));
        is_given ? std::copy_n(node.in(input).template as<T>() + row * size_, size_, state + row * size_)
                 : std::fill_n(state + row * size_, size_, 0);
      }
    }
    if (node.has(kLengths)) node.out().clear();
  }

  // Entries of a batch never meet, so threads take their own through all steps. With few, they share each product.
  void run() const {
    const double cycles = multiply_cycles(static_cast<double>(node_.in(0).count() * size_));
    const int64_t groups = node_.team.chunks_for(std::clamp<int64_t>(batch_ / 2, 1, node_.team.size()), cycles);
    node_.team.for_each(groups, [&](int64_t group, int) { run_rows(part_of(batch_, groups, group)); });
  }

 private:
  void run_rows(Range rows) const {
    const int64_t late = cell_.kind == Cell::kGru && cell_.resets_late ? size_ : 0;
    for (int64_t step = 0; step < steps_; ++step) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        T* end = std::copy_n(projected(step, row), width_ - late, gates_ + row * width_);
        extra_ ? std::copy_n(extra_, late, end) : std::fill_n(end, late, 0);
      }
      add_product(hidden_, rows, {0, cell_.first_gates()});
      if (cell_.kind == Cell::kGru) gru_candidates(step, rows);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        if (step >= lengths_[row]) continue;
        T* h = hidden_ + row * size_;
        T* gates = gates_ + row * width_;
        if (cell_.kind == Cell::kLstm) {
          lstm_state(gates, memory_ + row * size_, h);
        } else {
          T* candidate = gates + width_ - size_;
          activate(cell_.activations.back(), candidate, 1);
          cell_.kind == Cell::kGru ? blend(gates, h, candidate, size_, h) : void(std::copy_n(candidate, size_, h));
        }
        std::copy_n(h, size_, node_.out().template as<T>() + place(step, row) * size_);
      }
    }
  }

  // The row of the inputs and outputs that an entry of the batch is at.
  int64_t place(int64_t step, int64_t row) const {
    return (cell_.is_reversed && step < lengths_[row] ? lengths_[row] - 1 - step : step) * batch_ + row;
  }

  const T* projected(int64_t step, int64_t row) const {
    return node_.in(0).template as<T>() + place(step, row) * width_;
  }

  void activate(const Activation& activation, T* x, int64_t gates) const {
    for (int64_t i = 0; cell_.clip < kInfinity && i < gates * size_; ++i)
      x[i] = std::clamp<T>(x[i], -cell_.clip, cell_.clip);
    activation.apply(x, gates * size_);
  }

  // Adds the state times the weights of some gates to those gates.
  void add_product(const T* state, Range rows, Range gates) const {
    const Kernels& k = kernels();
    const int64_t columns = gates.size() * size_;
    T* sums = gates_ + rows.begin * width_ + gates.begin * size_;
    state += rows.begin * size_;
    node_.team.for_ranges(
        ceil_div(columns, k.panel_width), (rows.size() + 3) * size_ * k.panel_width / 12, [&](Range panels, int) {
          const Range part = {panels.begin * k.panel_width, std::min(panels.end * k.panel_width, columns)};
          if constexpr (std::is_same_v<T, float>) {
            const FloatMode mode(FloatMode::kFlush);
            (batch_ == 1 ? k.multiply_row
                         : k.multiply)({.rows = rows.size(),
                                        .columns = part.size(),
                                        .depth = size_,
                                        .a = state,
                                        .a_stride = size_,
                                        .b = weights_ + packed_floats(size_, gates.begin * size_) + part.begin * size_,
                                        .b_is_cached = true,
                                        .c = sums + part.begin,
                                        .c_stride = width_,
                                        .finish = {.addend = sums + part.begin, .addend_stride = width_}});
          } else {
            for (int64_t row = 0; row < rows.size(); ++row) {
              for (int64_t column = part.begin; column < part.end; ++column) {
                T& sum = sums[row * width_ + column];
                sum = std::inner_product(state + row * size_, state + (row + 1) * size_,
                                         weights_ + (gates.begin * size_ + column) * size_, sum);
              }
            }
          }
        });
  }

  // The gates are update, reset and candidate.
  void gru_candidates(int64_t step, Range rows) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      T* reset = gates_ + row * width_ + size_;
      T* candidate = reset + size_;
      activate(cell_.activations[0], reset - size_, 2);
      if (cell_.resets_late) {
        combine<Opcode::Mul>(reset, candidate, size_, candidate);
        combine<Opcode::Add>(projected(step, row) + 2 * size_, candidate, size_, candidate);
      } else {
        combine<Opcode::Mul>(reset, hidden_ + row * size_, size_, spare_ + row * size_);
      }
    }
    if (!cell_.resets_late) add_product(spare_, rows, {2, 3});
  }

  void lstm_state(T* in, T* c, T* h) const {
    T* out = in + size_;
    T* forget = in + 2 * size_;
    T* candidate = in + 3 * size_;
    const auto peep = [&](T* gate) {
      combine<Opcode::Mul>(extra_ + (gate - in), c, size_, h);
      combine<Opcode::Add>(gate, h, size_, gate);
      activate(cell_.activations[0], gate, 1);
    };
    extra_ ? (peep(in), peep(forget)) : activate(cell_.activations[0], in, 3);
    activate(cell_.activations[1], candidate, 1);
    if (cell_.couples_gates) {
      blend(in, candidate, c, size_, c);
    } else {
      combine<Opcode::Mul>(forget, c, size_, c);
      combine<Opcode::Mul>(in, candidate, size_, candidate);
      combine<Opcode::Add>(c, candidate, size_, c);
    }
    if (extra_) peep(out);
    std::copy_n(c, size_, h);
    cell_.activations[2].apply(h, size_);
    combine<Opcode::Mul>(h, out, size_, h);
  }

  const Cell& cell_;
  Execution& node_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  int64_t width_;
  T* hidden_;
  T* memory_;
  T* gates_;
  T* spare_;
  int64_t* lengths_;
  T* weights_;
  const T* extra_;
};

// One direction. It gives all hidden states, the last one, and an LSTM's last memory.
class Recurrence final : public Operator {
 public:
  explicit Recurrence(Cell cell) : Operator("Recurrence"), cell_(std::move(cell)) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNativeFloats);
    node.expect_type(kLengths, kIndexTypes);
    for (const Input input : {kWeights, kHidden, kMemory, kExtra}) node.expect_same_type(input, 0);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 3, 3);
    node.expect_rank(kWeights, 2, 2);
    const Dims& x = node.shape(0);
    const Dim& size = node.shape(kWeights)[1];
    const auto expect = [&](Input input, std::string_view what, const Dims& wanted) {
      if (!node.has(input)) return;
      check(std::ranges::equal(node.shape(input), wanted, std::not_fn(differ)),
            "for each direction, {} has the shape {}, but must have {}", what, node.shape(input), wanted);
    };
    expect(kWeights, "R", {size * cell_.gates(), size});
    expect(kProjected, "X times W", {x[0], x[1], size * cell_.gates()});
    expect(kLengths, "sequence_lens", {x[1]});
    expect(kHidden, "initial_h", {x[1], size});
    expect(kMemory, "initial_c", {x[1], size});
    expect(kExtra, "P or the last bias", {size * (cell_.kind == Cell::kLstm ? 3 : 1)});
    node.out(0).shape = Dims{x[0], x[1], size};
    node.out(1).shape = node.out(2).shape = Dims{x[1], size};
  }

  std::optional<Packing> packing(const Inference& node) const override {
    const Tensor* weights = node.in(kWeights).data;
    if (!weights || weights->type != ElementType::Float || weights->rank() != 2 ||
        weights->shape[0] != cell_.gates() * weights->shape[1])
      return std::nullopt;
    return Packing{kWeights, format("{} of {} gates", cell_.first_gates(), cell_.gates()),
                   4 * packed_size(cell_, weights->shape[1]), [this](const Tensor& source, std::byte* packed) {
                     pack_weights(cell_, source, reinterpret_cast<float*>(packed));
                   }};
  }

  void run(Execution& node) const override {
    with_float_type(node.in(0).type, [&]<class T>(T) { Steps<T>(cell_, node).run(); });
    node.operations = 2.0 * static_cast<double>(node.in(0).count() * node.out().shape[2]);
  }

 private:
  Cell cell_;
};

// For all directions. Each activation takes as many of the listed parameters as it has.
std::vector<Activation> activations_of(const Lowering& node, Cell::Kind kind, size_t directions) {
  struct Known {
    std::string_view name;
    std::string_view function;
    int parameters;
    Parameters defaults;
  };
  constexpr Known kKnown[] = {{"sigmoid", "Sigmoid", 0, {}},
                              {"tanh", "Tanh", 0, {}},
                              {"relu", "Clamp", 0, {0, kInfinity}},
                              {"affine", "Affine", 2, {1, 0}},
                              {"leakyrelu", "LeakyRelu", 1, {0.01F}},
                              {"thresholdedrelu", "ThresholdedRelu", 1, {1}},
                              {"scaledtanh", "ScaledTanh", 2, {1, 1}},
                              {"hardsigmoid", "HardSigmoid", 2, {0.2F, 0.5F}},
                              {"elu", "Elu", 1, {1, 1}},
                              {"softsign", "Softsign", 0, {}},
                              {"softplus", "Softplus", 0, {}}};
  const size_t each = kind + 1;
  auto names = node.get_or<std::vector<std::string>>("activations");
  const bool has_defaults = names.empty();
  while (has_defaults && names.size() < each * directions)
    names.emplace_back(kind != Cell::kSimple && names.size() % each == 0 ? "sigmoid" : "tanh");
  check(names.size() >= each * directions, ErrorCode::InvalidGraph, "it needs {} activations, but lists {}",
        each * directions, names.size());
  const std::vector<float> listed[] = {node.get_or<std::vector<float>>("activation_alpha"),
                                       node.get_or<std::vector<float>>("activation_beta")};
  size_t taken[2] = {};
  std::vector<Activation> activations;
  for (std::string& name : names) {
    for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    const Known* known = std::ranges::find(kKnown, name, &Known::name);
    check(known != std::end(kKnown), ErrorCode::InvalidGraph, "there is no activation {}", quote(name));
    Parameters parameters = known->defaults;
    for (int i = 0; i < known->parameters; ++i) {
      if (taken[i] < listed[i].size()) (i == 0 ? parameters.p : parameters.q) = listed[i][taken[i]++];
    }
    activations.push_back({&function_named(known->function), parameters});
  }
  return activations;
}

template <Cell::Kind kKind>
void lower_recurrent(Lowering& node) {
  const size_t direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = direction == 2 ? 2 : 1;
  const bool is_batch_first = node.flag("layout");
  const std::vector<Activation> activations = activations_of(node, kKind, directions);
  Value* x = is_batch_first ? move_axis(node, node.input(0), 0, 1) : node.input(0);
  std::array<Arguments, 3> parts;
  for (size_t side = 0; side < directions; ++side) {
    const auto own = [&](size_t input, int64_t axis = 0) {
      return node.input(input)
                 ? node.emit("Gather", {node.input(input), node.scalar(ElementType::Int64, static_cast<double>(side))},
                             {{"axis", axis}})
                 : nullptr;
    };
    const auto first = activations.begin() + side * (kKind + 1);
    const Cell cell = {kKind,
                       side == 1 || direction == 1,
                       {first, first + kKind + 1},
                       std::abs(node.number("clip", kInfinity)),
                       node.flag("input_forget"),
                       node.flag("linear_before_reset")};
    Value* projected = node.emit("MatMul", {x, node.emit("Transpose", {own(1)}, {{"perm", Integers{1, 0}}})});
    Value* extra = own(7);
    if (node.input(3)) {
      std::vector<Value*> biases = node.emit_all("Split", {own(3)}, 2);
      if (cell.resets_late) {
        const std::vector<Value*> gates = node.emit_all("Split", {biases[1]}, 3);
        extra = gates[2];
        biases[1] = node.emit(
            "Concat",
            {gates[0], gates[1], node.emit("Expand", {node.scalar(node.type(), 0), node.emit("Shape", {extra})})},
            {{"axis", 0}});
      }
      projected = node.emit("Add", {projected, node.emit("Add", {biases[0], biases[1]})});
    }
    const int64_t state_axis = is_batch_first ? 1 : 0;
    const Node& steps =
        node.add_node(std::make_shared<Recurrence>(cell),
                      {projected, own(2), node.input(4), own(5, state_axis), own(6, state_axis), extra}, 3);
    for (size_t i = 0; i < 3; ++i) parts[i].emplace_back(node.emit("Unsqueeze", {steps.outputs[i], Shape{-3}}));
  }
  std::vector<Value*> results;
  for (const Arguments& sides : parts) {
    Value* all = directions == 1 ? std::get<Value*>(sides[0].content) : node.emit("Concat", sides, {{"axis", -3}});
    results.push_back(is_batch_first ? move_axis(node, all, -2, 0) : all);
  }
  node.finish(results);
}

constexpr OperatorEntry kEntries[] = {
    {"RNN", 3, 6, lower_recurrent<Cell::kSimple>, kComputes, 2},
    {"GRU", 3, 6, lower_recurrent<Cell::kGru>, kComputes, 2},
    {"LSTM", 3, 8, lower_recurrent<Cell::kLstm>, kComputes, 3},
};

}  // namespace

OperatorEntries cell_operators() { return kEntries; }

}  // namespace ortolan::engine
