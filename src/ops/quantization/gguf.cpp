#include <cstring>

#include "ops/quantization/gguf_codebooks.h"
#include "ops/registry.h"
#include "tensor/small_numbers.h"

// The block formats of GGUF files. Each is a function from a block and a position in it to a value.
namespace ortolan::engine {
namespace {

class Block {
 public:
  explicit Block(const uint8_t* bytes) : bytes_(bytes) {}

  template <class T>
  T read(int offset) const {
    T value;
    std::memcpy(&value, bytes_ + offset, sizeof value);
    return value;
  }

  int byte(int offset) const { return bytes_[offset]; }
  int word(int offset) const { return read<uint16_t>(offset); }
  float half(int offset) const { return static_cast<float>(read<Half<10>>(offset).value()); }
  // Fields that lie side by side, lowest first.
  int field(int offset, int bits, int i) const {
    return byte(offset + i * bits / 8) >> i * bits % 8 & ((1 << bits) - 1);
  }
  // Fields in planes: each run of `width` bytes holds its first `width` fields in the lowest bits, and so on upward.
  int plane(int offset, int bits, int width, int i) const {
    const int per_run = width * 8 / bits;
    return byte(offset + i / per_run * width + i % width) >> i % per_run / width * bits & ((1 << bits) - 1);
  }

 private:
  const uint8_t* bytes_;
};

float scaled(float scale, int value) { return scale * static_cast<float>(value); }

constexpr int kNonlinearLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// Twice the value of a 4-bit float.
int doubled_float4(int code) {
  return static_cast<int>(2 * SmallFloat<2, 1, Specials::None>{static_cast<uint8_t>(code)}.value());
}

// Q4_K and Q5_K have a 6-bit scale and a 6-bit minimum for each 32 values.
float with_six_bit_scales(Block b, int i, int value) {
  const int run = i / 32;
  const auto parameter = [&](int which) {
    const int low_runs = 4 + 4 * which;
    return run < 4 ? b.byte(low_runs + run) & 63 : b.field(8 + run, 4, which) | b.byte(low_runs + run - 4) >> 6 << 4;
  };
  return scaled(scaled(b.half(0), parameter(0)), value) - scaled(b.half(2), parameter(1));
}

// Seven signs are stored, and the eighth makes the number of minuses even.
int sign_of_seven(uint32_t signs, int i) {
  signs &= 127;
  return ((i % 8 < 7 ? signs >> i % 8 : std::popcount(signs)) & 1) != 0 ? -1 : 1;
}

float odd_scale(float scale, uint32_t code) { return scaled(scale, static_cast<int>(2 * code + 1)); }

float ternary_entry(int entry, int i, bool is_lowered) {
  return static_cast<float>(kIq1s.at(entry, i % 8)) + (is_lowered ? -0.125F : 0.125F);
}

float iq1_m(Block b, int i) {
  uint16_t scale = 0;
  for (int part = 0; part < 4; ++part) scale |= b.field(49 + 2 * part, 4, 1) << 4 * part;
  const int high = b.field(32, 4, i / 8);
  return odd_scale(static_cast<float>(Half<10>{scale}.value()), b.word(48 + i / 64 * 2) >> i % 64 / 16 * 3 & 7) *
         ternary_entry(b.byte(i / 8) | (high & 7) << 8, i, high >= 8);
}

// Five digits to a byte, as a fraction of 256, in runs of 32, 16 and 4 bytes.
float tq1_0(Block b, int i) {
  const auto [offset, width, first] = i < 160   ? std::array{0, 32, 0}
                                      : i < 240 ? std::array{32, 16, 160}
                                                : std::array{48, 4, 240};
  constexpr int kPowers[] = {1, 3, 9, 27, 81};
  return scaled(b.half(52), b.byte(offset + (i - first) % width) * kPowers[(i - first) / width] % 256 * 3 / 256 - 1);
}

float nvfp4(Block b, int i) {
  const int code = b.byte(i / 16);
  const double scale = code == 127   ? 0
                       : code == 255 ? 480
                                     : SmallFloat<4, 3, Specials::Finite>{static_cast<uint8_t>(code & 127)}.value();
  return scaled(static_cast<float>(scale / 2), doubled_float4(b.plane(4, 4, 8, i)));
}

struct Format {
  std::string_view name;
  int values;
  int bytes;
  float (*value)(Block b, int i);
};

constexpr Format kFormats[] = {
    {"q4_0", 32, 18, [](Block b, int i) { return scaled(b.half(0), b.plane(2, 4, 16, i) - 8); }},
    {"q4_1", 32, 20, [](Block b, int i) { return scaled(b.half(0), b.plane(4, 4, 16, i)) + b.half(2); }},
    {"q5_0", 32, 22,
     [](Block b, int i) { return scaled(b.half(0), b.plane(6, 4, 16, i) + 16 * b.field(2, 1, i) - 16); }},
    {"q5_1", 32, 24,
     [](Block b, int i) { return scaled(b.half(0), b.plane(8, 4, 16, i) + 16 * b.field(4, 1, i)) + b.half(2); }},
    {"q8_0", 32, 34, [](Block b, int i) { return scaled(b.half(0), b.read<int8_t>(2 + i)); }},
    {"q8_1", 32, 36, [](Block b, int i) { return scaled(b.half(0), b.read<int8_t>(4 + i)); }},
    {"q1_0", 128, 18, [](Block b, int i) { return scaled(b.half(0), 2 * b.field(2, 1, i) - 1); }},
    {"q2_0", 64, 18, [](Block b, int i) { return scaled(b.half(0), b.field(2, 2, i) - 1); }},
    {"q2_k", 256, 84,
     [](Block b, int i) {
       return scaled(scaled(b.half(80), b.field(i / 16, 4, 0)), b.plane(16, 2, 32, i)) -
              scaled(b.half(82), b.field(i / 16, 4, 1));
     }},
    {"q3_k", 256, 110,
     [](Block b, int i) {
       const int scale = b.plane(96, 4, 8, i / 16) + 16 * b.plane(104, 2, 4, i / 16) - 32;
       return scaled(scaled(b.half(108), scale), b.plane(32, 2, 32, i) + 4 * b.plane(0, 1, 32, i) - 4);
     }},
    {"q4_k", 256, 144, [](Block b, int i) { return with_six_bit_scales(b, i, b.plane(16, 4, 32, i)); }},
    {"q5_k", 256, 176,
     [](Block b, int i) { return with_six_bit_scales(b, i, b.plane(48, 4, 32, i) + 16 * b.plane(16, 1, 32, i)); }},
    {"q6_k", 256, 210,
     [](Block b, int i) {
       return scaled(scaled(b.half(208), b.read<int8_t>(192 + i / 16)),
                     b.plane(0, 4, 64, i) + 16 * b.plane(128, 2, 32, i) - 32);
     }},
    {"q8_k", 256, 292, [](Block b, int i) { return scaled(b.read<float>(0), b.read<int8_t>(4 + i)); }},
    {"iq4_nl", 32, 18, [](Block b, int i) { return scaled(b.half(0), kNonlinearLevels[b.plane(2, 4, 16, i)]); }},
    {"iq4_xs", 256, 136,
     [](Block b, int i) {
       return scaled(scaled(b.half(0), b.field(4, 4, i / 32) + 16 * b.field(2, 2, i / 32) - 32),
                     kNonlinearLevels[b.plane(8, 4, 16, i)]);
     }},
    {"iq2_xxs", 256, 66,
     [](Block b, int i) {
       const auto extra = b.read<uint32_t>(6 + i / 32 * 8);
       const int entry = b.byte(2 + i / 32 * 8 + i / 8 % 4);
       return scaled(odd_scale(b.half(0), extra >> 28) / 8,
                     kIq2xxs.at(entry, i % 8) * sign_of_seven(extra >> i / 8 % 4 * 7, i));
     }},
    {"iq2_xs", 256, 74,
     [](Block b, int i) {
       const int word = b.word(2 + i / 8 * 2);
       return scaled(odd_scale(b.half(0), b.field(66, 4, i / 16)) / 8,
                     kIq2xs.at(word & 511, i % 8) * sign_of_seven(word >> 9, i));
     }},
    {"iq2_s", 256, 82,
     [](Block b, int i) {
       const int entry = b.byte(2 + i / 8) | b.field(66, 2, i / 8) << 8;
       return scaled(odd_scale(b.half(0), b.field(74, 4, i / 16)) / 8,
                     kIq2s.at(entry, i % 8) * (1 - 2 * b.field(34, 1, i)));
     }},
    {"iq3_xxs", 256, 98,
     [](Block b, int i) {
       const auto extra = b.read<uint32_t>(66 + i / 32 * 4);
       return scaled(odd_scale(b.half(0), extra >> 28) / 4,
                     kIq3xxs.at(b.byte(2 + i / 4), i % 4) * sign_of_seven(extra >> i / 8 % 4 * 7, i));
     }},
    {"iq3_s", 256, 110,
     [](Block b, int i) {
       const int entry = b.byte(2 + i / 4) | b.field(66, 1, i / 4) << 8;
       return scaled(odd_scale(b.half(0), b.field(106, 4, i / 32)),
                     kIq3s.at(entry, i % 4) * (1 - 2 * b.field(74, 1, i)));
     }},
    {"iq1_s", 256, 50,
     [](Block b, int i) {
       const int high = b.word(34 + i / 32 * 2);
       return odd_scale(b.half(0), high >> 12 & 7) *
              ternary_entry(b.byte(2 + i / 8) | (high >> i / 8 % 4 * 3 & 7) << 8, i, high >> 15 != 0);
     }},
    {"iq1_m", 256, 56, iq1_m},
    {"tq1_0", 256, 54, tq1_0},
    {"tq2_0", 256, 66, [](Block b, int i) { return scaled(b.half(64), b.plane(0, 2, 32, i) - 1); }},
    {"mxfp4", 32, 17,
     [](Block b, int i) { return scaled(std::ldexp(1.0F, b.byte(0) - 128), doubled_float4(b.plane(1, 4, 16, i))); }},
    {"nvfp4", 64, 36, nvfp4},
};

class DequantizePacked final : public Operator {
 public:
  DequantizePacked(const Format& format, Shape shape)
      : Operator("DequantizePacked"), format_(format), shape_(std::move(shape)) {
    check_shape(shape_);
    check(!shape_.empty() && shape_.back() % format.values == 0, "the shape {} does not end in whole blocks of {}",
          shape_, format.values);
  }

  void infer_types(Inference& node) const override {
    node.expect_type(0, {ElementType::Uint8});
    node.out().type = ElementType::Float;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_shape(0, {element_count(shape_) / format_.values * format_.bytes});
    node.out().shape.emplace(shape_.begin(), shape_.end());
  }

  void run(Execution& node) const override {
    node.team.for_ranges(node.out().count() / format_.values, 15 * format_.values, [&](Range blocks, int) {
      for (int64_t index = blocks.begin; index < blocks.end; ++index) {
        const Block block(node.in(0).as<uint8_t>() + index * format_.bytes);
        for (int i = 0; i < format_.values; ++i)
          node.out().as<float>()[index * format_.values + i] = format_.value(block, i);
      }
    });
  }

 private:
  const Format& format_;
  Shape shape_;
};

void lower_dequantize_packed(Lowering& node) {
  const auto& name = node.get<std::string>("format");
  const Format* format = std::ranges::find_if(
      kFormats, [&](const Format& f) { return name.starts_with("gguf:") && name.substr(5) == f.name; });
  check(format != std::end(kFormats), ErrorCode::InvalidGraph, "there is no packed format {}", quote(name));
  node.set_result_type(0, node.element_type("output_dtype", ElementType::Float));
  node.finish(std::make_shared<DequantizePacked>(*format, node.list("shape")));
}

constexpr OperatorEntry kEntries[] = {{"DequantizePacked", 1, 1, lower_dequantize_packed}};

}  // namespace

OperatorEntries gguf_operators() { return kEntries; }

}  // namespace ortolan::engine
