#include "kernels/simd/math.h"
#include "kernels/simd/trigonometry.h"

namespace ortolan::engine::ORTOLAN_TARGET {
namespace {

// The few blocks that a program has alive at once stay in the first-level cache.
constexpr int64_t kBlockFloats = 1024;

// An operand as the loops read it: `step` is 1, or 0 where every vector of a row is the same one.
struct Source {
  const float* data;
  int64_t row_stride;
  int64_t step;
};

struct Block {
  Source a;
  Source b;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

template <class Function>
HWY_NOINLINE void map(const Block& arguments, Function function) {
  const Block block = arguments;
  const auto apply = [&](const auto& a, [[maybe_unused]] const auto& b) ORTOLAN_INLINE_LAMBDA {
    if constexpr (requires { function(a); }) {
      return function(a);
    } else if constexpr (requires { function(V()); }) {
      return each(function, a);
    } else {
      return each(function, a, b);
    }
  };
  const int64_t rest = block.columns % kLanes;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* a = block.a.data + row * block.a.row_stride;
    const float* b = block.b.data + row * block.b.row_stride;
    float* out = block.out + row * block.out_stride;
    const float* const end = out + (block.columns - rest);
    for (constexpr int64_t kWide = kBundled * kLanes; end - out >= kWide;
         out += kWide, a += kWide * block.a.step, b += kWide * block.b.step) {
      store(apply(load_bundle(a, kLanes * block.a.step), load_bundle(b, kLanes * block.b.step)), out);
    }
    for (; out != end; out += kLanes, a += kLanes * block.a.step, b += kLanes * block.b.step)
      store(apply(load(a), load(b)), out);
    if (rest > 0) store_first(apply(load_first(a, rest, splat(1)), load_first(b, rest, splat(1))), out, rest);
  }
}

HWY_INLINE V leaky(V x, V slope) { return hn::IfThenElse(hn::Lt(x, hn::Zero(kF)), x * slope, x); }
HWY_INLINE V hard_sigmoid(V x, float p, float q) {
  return clamp(hn::MulAdd(x, splat(p), splat(q)), hn::Zero(kF), splat(1));
}

#define ORTOLAN_MAP(parameters, result) return map(block, [=] parameters ORTOLAN_INLINE_LAMBDA { return result; })

void execute(const Instruction& instruction, const Block& block) {
  const float p = instruction.p;
  const float q = instruction.q;
  switch (instruction.opcode) {
    case Opcode::Add: ORTOLAN_MAP((V a, V b), a + b);
    case Opcode::Sub: ORTOLAN_MAP((V a, V b), a - b);
    case Opcode::Mul: ORTOLAN_MAP((V a, V b), a * b);
    case Opcode::Div: ORTOLAN_MAP((V a, V b), a / b);
    case Opcode::Min: ORTOLAN_MAP((V a, V b), min_or_nan(a, b));
    case Opcode::Max: ORTOLAN_MAP((V a, V b), max_or_nan(a, b));
    case Opcode::PRelu: ORTOLAN_MAP((V a, V b), leaky(a, b));
    case Opcode::Abs: ORTOLAN_MAP((V x), hn::Abs(x));
    case Opcode::Neg: ORTOLAN_MAP((V x), hn::Neg(x));
    case Opcode::Floor: ORTOLAN_MAP((V x), hn::Floor(x));
    case Opcode::Ceil: ORTOLAN_MAP((V x), hn::Ceil(x));
    case Opcode::Round: ORTOLAN_MAP((V x), hn::Round(x));
    case Opcode::Sqrt: ORTOLAN_MAP((V x), hn::Sqrt(x));
    case Opcode::HalfPower:
      ORTOLAN_MAP((V x), hn::Sqrt(hn::IfThenElse(hn::Eq(x, splat(-kInfinity)), splat(kInfinity), x + splat(0))));
    case Opcode::Reciprocal: ORTOLAN_MAP((V x), splat(1) / x);
    case Opcode::Exp: ORTOLAN_MAP((auto x), exp(x));
    case Opcode::Log: ORTOLAN_MAP((auto x), log(x));
    case Opcode::Erf: ORTOLAN_MAP((auto x), erf(x));
    case Opcode::Sin: ORTOLAN_MAP((V x), sin(x));
    case Opcode::Cos: ORTOLAN_MAP((V x), cos(x));
    case Opcode::Tan: ORTOLAN_MAP((V x), tan(x));
    case Opcode::Asin: ORTOLAN_MAP((V x), asin(x));
    case Opcode::Acos: ORTOLAN_MAP((V x), acos(x));
    case Opcode::Atan: ORTOLAN_MAP((V x), atan(x));
    case Opcode::Sinh: ORTOLAN_MAP((V x), sinh(x));
    case Opcode::Cosh: ORTOLAN_MAP((V x), cosh(x));
    case Opcode::Asinh: ORTOLAN_MAP((V x), asinh(x));
    case Opcode::Acosh: ORTOLAN_MAP((V x), acosh(x));
    case Opcode::Atanh: ORTOLAN_MAP((V x), atanh(x));
    case Opcode::Tanh: ORTOLAN_MAP((auto x), tanh(x));
    case Opcode::Sigmoid: ORTOLAN_MAP((auto x), sigmoid(x));
    case Opcode::Softplus: ORTOLAN_MAP((auto x), softplus(x));
    case Opcode::Silu: ORTOLAN_MAP((auto x), silu(x));
    case Opcode::Gelu: ORTOLAN_MAP((auto x), gelu(x));
    case Opcode::GeluTanh: ORTOLAN_MAP((auto x), gelu_tanh(x));
    case Opcode::Clamp: ORTOLAN_MAP((V x), clamp(x, splat(p), splat(q)));
    case Opcode::LeakyRelu: ORTOLAN_MAP((V x), leaky(x, splat(p)));
    case Opcode::Elu: ORTOLAN_MAP((auto x), choose(x < splat(0), expm1(x * splat(q)) * splat(p), x));
    case Opcode::HardSigmoid: ORTOLAN_MAP((V x), hard_sigmoid(x, p, q));
    case Opcode::HardSwish: ORTOLAN_MAP((V x), x * hard_sigmoid(x, p, q));
  }
}

// Inputs with a column stride of 1 are read in place. Others go through `staging`.
HWY_INLINE Source stage(const Operand& input, int64_t row, int64_t column, const Block& block, int64_t width,
                        float* staging) {
  const float* data = input.data + row * input.row_stride + column * input.column_stride;
  if (input.column_stride == 1) return {data, input.row_stride, 1};
  const int64_t rows = input.row_stride == 0 ? 1 : block.rows;
  if (input.column_stride == 0) {
    for (int64_t r = 0; r < rows; ++r) store(splat(data[r * input.row_stride]), staging + r * kLanes);
    return {staging, rows == 1 ? 0 : kLanes, 0};
  }
  if (input.row_stride == 1) {
    transpose(data, input.column_stride, staging, width, rows, block.columns);
  } else {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < block.columns; ++c)
        staging[r * width + c] = data[r * input.row_stride + c * input.column_stride];
    }
  }
  return {staging, rows == 1 ? 0 : width, 1};
}

// Rows shorter than a vector are read as one long row.
HWY_INLINE Source stage_joined(const Operand& input, int64_t row, int64_t rows, int64_t columns, float* staging) {
  const float* data = input.data + row * input.row_stride;
  if (input.column_stride == 1 && input.row_stride == columns) return {data, 0, 1};
  if (input.column_stride == 0) {
    for (int64_t r = 0; r < rows; ++r) store(splat(data[r * input.row_stride]), staging + r * columns);
  } else {
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = 0; r < rows; ++r)
        staging[r * columns + c] = data[r * input.row_stride + c * input.column_stride];
    }
  }
  return {staging, 0, 1};
}

}  // namespace

void run_program(const Instruction* program, int length, const Operand* inputs, int64_t rows, int64_t columns,
                 float* out, int64_t out_stride) {
  if (columns == 0) return;
  alignas(64) float staging[2][kBlockFloats + kLanes];
  alignas(64) float temporaries[kProgramTemporaries][kBlockFloats];
  const bool joins_rows = columns < kLanes && rows > 1 && out_stride == columns;
  const int64_t width = joins_rows ? columns : smaller(parts_of(columns, kLanes) * kLanes, kBlockFloats);
  const int64_t height = kBlockFloats / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      Block block;
      const int64_t count = smaller(height, rows - row);
      block.rows = joins_rows ? 1 : count;
      block.columns = joins_rows ? count * columns : smaller(width, columns - column);
      const auto source = [&](int operand, float* room) ORTOLAN_INLINE_LAMBDA {
        if (operand >= kProgramInputs) return Source{temporaries[operand - kProgramInputs], width, 1};
        if (joins_rows) return stage_joined(inputs[operand], row, count, columns, room);
        return stage(inputs[operand], row, column, block, width, room);
      };
      for (int i = 0; i < length; ++i) {
        const Instruction& instruction = program[i];
        block.a = source(instruction.a, staging[0]);
        block.b = instruction.b == instruction.a ? block.a : source(instruction.b, staging[1]);
        block.out =
            i == length - 1 ? out + row * out_stride + column : temporaries[instruction.result - kProgramInputs];
        block.out_stride = i == length - 1 ? out_stride : width;
        execute(instruction, block);
      }
    }
  }
}

}  // namespace ortolan::engine::ORTOLAN_TARGET
