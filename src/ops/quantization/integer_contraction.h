#pragma once

#include "kernels/quantized.h"
#include "ops/convolution/window.h"
#include "ops/linear/epilogue.h"

namespace ortolan::engine {

// A product or convolution of 8-bit operands, less their zero points. Its sums are exact. They are its result until it
// takes on board what turns them into floats, or into bytes again.
class IntegerContraction : public Contraction {
 public:
  // All but the first two are optional. The left zero point is one number. Those from kRightZero to kBias have one
  // entry, or one for each column.
  enum Input { kLeft, kRight, kLeftZero, kRightZero, kIntegerBias, kScale, kBias, kResidual, kInputCount };

  // x = (sum + integer bias) * scale + bias, and then each of these that there is, in this order.
  struct Stages {
    bool is_scaled = false;
    // With a residual, x may first be clamped, quantized and dequantized.
    float inner_low = -kInfinity;
    float inner_high = kInfinity;
    std::optional<ByteCode> inner = {};
    ByteCode residual = {};
    // For bytes only. Floats have an epilogue.
    float low = -kInfinity;
    float high = kInfinity;
    std::optional<ByteCode> quantized = {};
  };

  explicit IntegerContraction(std::string_view name) : Contraction(name, kInputCount) {}

  void infer_types(Inference& node) const final;
  std::optional<Fusion> fusion(const Ports<Fact>& node) const final;

  // The output's axis along which the right operand's columns lie.
  virtual size_t column_axis(size_t rank) const = 0;
  OperatorPtr with_stages(const Stages& stages) const;
  const Stages& stages() const { return stages_; }

 protected:
  // Call these once the output has its shape, and its strides.
  void check_stages(const Inference& node, const Dim& columns) const;
  void arrange_stages(Arrangement& node) const;

 private:
  Stages stages_;
};

// Matrices of bytes in the panels of IntegerProduct, each followed by the sums of its columns. They are all signed.
struct IntegerPanels {
  IntegerPanels(int64_t depth, int64_t columns);

  // Element k of column n is at offsets[k] + n * column_stride.
  void pack(const Tensor& source, std::span<const int64_t> offsets, int64_t column_stride, std::byte* packed) const;
  const int32_t* column_sums(const std::byte* packed) const {
    return reinterpret_cast<const int32_t*>(packed + bytes) - padded_columns;
  }

  int64_t depth;
  int64_t columns;
  int64_t padded_columns;
  int64_t words;
  int64_t bytes;
};

// One run of an IntegerContraction, whose output counts as a matrix.
class IntegerRun {
 public:
  // Rows of the left operand.
  struct Rows {
    const uint8_t* data;
    int64_t stride;
  };

  // A product of the same shape as its siblings, and its place in the output.
  struct Part {
    const std::byte* right;
    int64_t first_row;
    int64_t first_column;
  };

  IntegerRun(const IntegerContraction& op, Execution& node, int64_t columns);

  // `left` gives some rows of a part. It may gather them in `room`, if `gathers` is set.
  void multiply(const IntegerPanels& panels, int64_t parts, int64_t rows, FunctionRef<Part(int64_t)> part, bool gathers,
                FunctionRef<Rows(int64_t part, Range rows, uint8_t* room)> left) const;

  // For whole rows of sums that are floats, and that need no correction for the zero points.
  void finish_floats(const float* sums, int64_t stride, Range rows) const;

  ByteCode left_code() const { return left_; }
  std::span<const int32_t> right_zeros() const { return {right_zeros_, static_cast<size_t>(columns_)}; }

 private:
  void finish(Rescaling job, int64_t row, int64_t column) const;

  Execution& node_;
  int64_t columns_;
  BoundEpilogue epilogue_;
  ByteCode left_;
  int32_t* right_zeros_;
  Rescaling whole_;
};

// NumPy's matmul.
OperatorPtr integer_matmul();
OperatorPtr integer_convolution(WindowAttributes window, int64_t groups);

}  // namespace ortolan::engine
