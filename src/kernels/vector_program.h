#pragma once

#include <cstdint>

namespace ortolan::engine {

// `p` and `q` are an instruction's parameters.
enum class Opcode : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  PRelu,
  // The rest take one operand.
  Abs,
  Neg,
  Floor,
  Ceil,
  Round,
  Sqrt,
  HalfPower,  // unlike the root, it is positive at -0 and at minus infinity
  Reciprocal,
  Exp,
  Log,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Tanh,
  Sigmoid,
  Softplus,
  Silu,
  Gelu,
  GeluTanh,
  Clamp,        // to [p, q]
  LeakyRelu,    // x < 0 ? p * x : x
  Elu,          // x < 0 ? p * expm1(q * x) : x
  HardSigmoid,  // p * x + q, clamped to [0, 1]
  HardSwish,    // x * HardSigmoid(x)
};

// Operand numbers below kProgramInputs name inputs, and the rest name temporaries.
inline constexpr int kProgramInputs = 12;
inline constexpr int kProgramTemporaries = 12;

// The last instruction of a program writes the output, whatever its `result` says.
struct Instruction {
  Opcode opcode = Opcode::Add;
  uint8_t result = kProgramInputs;
  uint8_t a = 0;
  uint8_t b = 0;  // equal to `a` where there is one operand
  float p = 0;
  float q = 0;
};

// A matrix with any strides. Column strides of 0 and 1 are fast.
struct Operand {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

}  // namespace ortolan::engine
