#include <bit>
#include <cmath>

#include "ops/elementwise/functions.h"
#include "support.h"

namespace ortolan::engine {
namespace {

ORTOLAN_KERNEL_SUITE(VectorMath);

// In units of the last place of the exact result, denormals included.
double ulps(float got, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : kInfinity;
  if (std::isinf(rounded) || std::isinf(got)) return got == rounded ? 0 : kInfinity;
  return std::abs(got - exact) / std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
}

std::vector<float> floats_of_every_kind() {
  std::vector<float> values = {0.0F,           -0.0F,  kInfinity, -kInfinity, NAN, 3.4028235e38F,
                               -3.4028235e38F, 1e-45F, -1e-45F,   1,          -1};
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 40009)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (int i = -110'000; i < 90'000; ++i) values.push_back(static_cast<float>(i) * 1.00003e-3F);
  return values;
}

// The references are the double-precision loops, which rest on the C library.
TEST_P(VectorMath, IsWithinAFewUlpsEverywhere) {
  const std::vector<float> x = floats_of_every_kind();
  const std::vector<double> wide(x.begin(), x.end());
  const std::pair<std::string_view, double> bounds[] = {
      {"Abs", 0},        {"Neg", 0},          {"Floor", 0},       {"Ceil", 0},  {"Round", 0}, {"Clamp", 0},
      {"Sqrt", 0.5},     {"Reciprocal", 0.5}, {"LeakyRelu", 0.5}, {"Exp", 2},   {"Log", 2},   {"Erf", 2},
      {"Tanh", 4},       {"Sigmoid", 4},      {"Softplus", 4},    {"Silu", 4},  {"Elu", 4},   {"Gelu", 7},
      {"GeluTanh", 5},   {"Sin", 4},          {"Cos", 4},         {"Tan", 7},   {"Asin", 4},  {"Acos", 4},
      {"Atan", 4},       {"Sinh", 4},         {"Cosh", 4},        {"Asinh", 4}, {"Acosh", 4}, {"Atanh", 4},
      {"HalfPower", 0.5}};
  for (const auto& [name, bound] : bounds) {
    const Function& function = function_named(name);
    const Instruction instruction = {.opcode = *function.opcode, .p = 0.3F, .q = 1};
    const Operand operand = {x.data(), 0, 1};
    std::vector<float> got(x.size());
    std::vector<double> exact(x.size());
    k.run_program(&instruction, 1, &operand, 1, std::ssize(x), got.data(), 0);
    std::get<0>(function.loops)(wide.data(), wide.data(), std::ssize(x), {instruction.p, instruction.q}, exact.data());
    size_t worst = 0;
    for (size_t i = 0; i < x.size(); ++i) worst = ulps(got[i], exact[i]) > ulps(got[worst], exact[worst]) ? i : worst;
    EXPECT_LE(ulps(got[worst], exact[worst]), bound)
        << name << "(" << x[worst] << ") is " << got[worst] << ", not " << exact[worst];
  }
}

TEST_P(VectorMath, MinAndMaxPropagateNaNFromEitherSide) {
  const float values[] = {NAN, 1, NAN};
  const Operand operands[] = {{values, 0, 1}, {values + 1, 0, 1}};
  for (const Opcode opcode : {Opcode::Min, Opcode::Max}) {
    const Instruction instruction = {.opcode = opcode, .b = 1};
    float out[2] = {};
    k.run_program(&instruction, 1, operands, 1, 2, out, 0);
    EXPECT_TRUE(std::isnan(out[0]) && std::isnan(out[1]));
  }
}

TEST_P(VectorMath, ProgramsReadOperandsOfAnyStrides) {
  constexpr uint8_t kFirst = kProgramInputs;
  constexpr Instruction kProgram[] = {
      {Opcode::Mul, kFirst, 0, 1}, {Opcode::Sub, kFirst + 1, 2, kFirst}, {Opcode::Max, kFirst, kFirst + 1, 0}};
  for (int trial = 0; trial < 300; ++trial) {
    const int64_t rows = between(1, 70);
    const int64_t columns = between(1, trial % 10 == 0 ? 2500 : 50);
    const std::pair<int64_t, int64_t> layouts[] = {{columns, 1}, {0, 1}, {1, 0}, {0, 0}, {1, rows}, {0, 2}};
    const Fenced data(2 * rows * columns, random);
    Operand in[3];
    for (Operand& operand : in) {
      const auto [row_stride, column_stride] = layouts[between(0, 5)];
      operand = {&data.back() - (rows - 1) * row_stride - (columns - 1) * column_stride, row_stride, column_stride};
    }
    const Fenced out(rows * columns);
    k.run_program(kProgram, 3, in, rows, columns, out.data(), columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      const auto at = [&](int operand) {
        return in[operand].data[i / columns * in[operand].row_stride + i % columns * in[operand].column_stride];
      };
      ASSERT_EQ(out[i], std::max(at(2) - at(0) * at(1), at(0))) << "trial " << trial;
    }
  }
}

}  // namespace
}  // namespace ortolan::engine
