#include <bit>

#include "ops/movement/reshape.h"
#include "ops/registry.h"

// Pack and Unpack, along the last axis. Words are little-endian, so a row of either size is one stream of bytes.
namespace ortolan::engine {
namespace {

// Each group of digits is one number, in a field of `width` bits.
struct Digits {
  explicit Digits(const Lowering& node) {
    const bool has_bits = node.find<int64_t>("bits") != nullptr;
    check(!has_bits || (node.count("bits") <= 8 && !node.find<int64_t>("radix")), ErrorCode::InvalidGraph,
          "bits must be from 1 to 8, and excludes radix");
    radix = has_bits ? 1 << node.count("bits") : node.count("radix");
    group = has_bits ? 1 : node.count("group_size");
    check(radix >= 2 && radix <= 256, ErrorCode::InvalidGraph, "radix is {}, but must be from 2 to 256", radix);
    int64_t values = 1;
    for (int64_t i = 0; i < group; ++i) values = checked_mul(values, radix);
    width = std::bit_width(static_cast<uint64_t>(values - 1));
  }

  Dim words(const Dim& digits, ElementType word) const {
    return ceil_div(ceil_div(digits, group) * width, element_bits(word));
  }

  int64_t radix;
  int64_t group;
  int64_t width;
};

class Pack final : public Operator {
 public:
  explicit Pack(const Lowering& node)
      : Operator("Pack"), digits_(node), word_(node.element_type("output_type", ElementType::Uint8)) {
    check(word_ == ElementType::Uint8 || word_ == ElementType::Uint32, ErrorCode::InvalidGraph,
          "output_type is {}, but must be uint8 or uint32", word_);
  }

  void infer_types(Inference& node) const override {
    node.expect_type(0, {ElementType::Uint8});
    node.out().type = word_;
  }

  void infer_shapes(Inference& node) const override {
    node.out().shape.emplace(node.shape(0)).back() = digits_.words(node.shape(0).back(), word_);
  }

  void run(Execution& node) const override {
    const int64_t length = node.in(0).shape.back();
    const int64_t rows = node.in(0).count() / length;
    node.out().clear();
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* x = node.in(0).as<uint8_t>() + row * length;
      uint8_t* y = node.out().as<uint8_t>() + row * (node.out().bytes() / rows);
      for (int64_t first = 0, bit = 0; first < length; first += digits_.group) {
        uint64_t number = 0;
        for (int64_t i = std::min(first + digits_.group, length) - 1; i >= first; --i)
          number = number * digits_.radix + x[i];
        for (int64_t k = 0; k < digits_.width; ++k, ++bit) y[bit / 8] |= (number >> k & 1) << bit % 8;
      }
    }
  }

 private:
  Digits digits_;
  ElementType word_;
};

// The second input is the number of digits in a row.
class Unpack final : public Operator {
 public:
  explicit Unpack(const Lowering& node) : Operator("Unpack"), digits_(node) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, {ElementType::Uint8, ElementType::Uint32});
    node.expect_type(1, kIndexTypes);
    node.out().type = ElementType::Uint8;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_scalar(1);
    const Dim count = node.elements(1).value_or(Dims{Dim::unknown()})[0];
    check(!differ(node.shape(0).back(), digits_.words(count, node.in(0).type)), "{} codes do not take {} words", count,
          node.shape(0).back());
    node.out().shape.emplace(node.shape(0)).back() = count;
  }

  void run(Execution& node) const override {
    const int64_t length = node.out().shape.back();
    const int64_t rows = node.out().count() / length;
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* x = node.in(0).as<uint8_t>() + row * (node.in(0).bytes() / rows);
      uint8_t* y = node.out().as<uint8_t>() + row * length;
      for (int64_t first = 0, bit = 0; first < length; first += digits_.group) {
        uint64_t number = 0;
        for (int64_t k = 0; k < digits_.width; ++k, ++bit)
          number |= static_cast<uint64_t>(x[bit / 8] >> bit % 8 & 1) << k;
        for (int64_t i = first; i < std::min(first + digits_.group, length); ++i, number /= digits_.radix)
          y[i] = number % digits_.radix;
      }
    }
  }

 private:
  Digits digits_;
};

template <class Op>
void lower_along_last_axis(Lowering& node) {
  const int64_t axis = node.integer("axis", -1);
  std::vector<Value*> inputs = node.inputs();
  inputs[0] = move_axis(node, inputs[0], axis, -1);
  node.finish({move_axis(node, node.add(std::make_shared<Op>(node), inputs), -1, axis)});
}

constexpr OperatorEntry kEntries[] = {
    {"Pack", 1, 1, lower_along_last_axis<Pack>},
    {"Unpack", 2, 2, lower_along_last_axis<Unpack>},
};

}  // namespace

OperatorEntries bit_stream_operators() { return kEntries; }

}  // namespace ortolan::engine
