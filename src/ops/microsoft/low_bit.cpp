#include "ops/microsoft/low_bit.h"

#include "ops/linear/decoding_matmul.h"
#include "ops/linear/narrow_matmul.h"
#include "ops/microsoft/unsupported.h"
#include "ops/movement/indexing.h"
#include "ops/movement/reshape.h"
#include "ops/registry.h"
#include "tensor/bit_packing.h"
#include "tensor/widen.h"

// Weights that are quantized in blocks, while the activations stay float32.
namespace ortolan::engine {
namespace {

void expect_count(const Inference& node, size_t input, const Dim& count, std::string_view what) {
  if (node.has(input))
    check(!differ(product(node.shape(input)), count), "{} have the shape {}, but must be {} in all", what,
          node.shape(input), count);
}

class BlockMatMul final : public DecodingMatMul {
 public:
  explicit BlockMatMul(const BlockCodes& weights)
      : DecodingMatMul("BlockMatMul"), bits_(weights.bits), block_size_(weights.block_size), columns_(weights.columns) {
    check(bits_ >= 2 && bits_ <= 8 && block_size_ >= 0 && block_size_ * bits_ % 8 == 0, ErrorCode::InvalidGraph,
          "blocks of {} codes of {} bits are not supported", block_size_, bits_);
  }

  void infer_types(Inference& node) const override {
    node.expect_type(kWeights, {ElementType::Uint8});
    node.expect_type(kScales, kFloat32);
    node.expect_type(kZeroPoints, {ElementType::Uint8, ElementType::Float});
    node.expect_type(kBlockIndices, kIndexTypes);
    DecodingMatMul::infer_types(node);
  }

 private:
  enum Input { kScales = kWeights + 1, kZeroPoints, kBlockIndices };

  template <class Integer>
  Integer blocks_in(const Integer& depth) const {
    return block_size_ == 0 ? 1 : ceil_div(depth, block_size_);
  }
  template <class Integer>
  Integer bytes_for(const Integer& codes) const {
    return ceil_div(codes * bits_, 8);
  }

  Dim column_count(Inference& node, const Dim& depth) const override {
    if (node.has(1)) node.expect_rank(kWeights, 3, 3);
    const Dim all = node.has(1) ? product(node.shape(kWeights), 0, 2) : columns_;
    const Dim blocks = blocks_in(depth);
    expect_count(node, kWeights, all * bytes_for(block_size_ == 0 ? depth : blocks * block_size_),
                 "the weights' bytes");
    expect_count(node, kScales, all * blocks, "the scales");
    if (node.has(kZeroPoints))
      expect_count(node, kZeroPoints,
                   node.in(kZeroPoints).type == ElementType::Float ? all * blocks
                   : packs_across_columns()                        ? bytes_for(all)
                                                                   : all * bytes_for(blocks),
                   "the zero points");
    expect_count(node, kBlockIndices, depth, "the block indices");
    return node.has(1) ? node.shape(kWeights)[1] : columns_;
  }

  bool packs_across_columns() const { return block_size_ == 0; }

  const float* decode(const Execution& node, Range columns, float* buffer) const override {
    const int64_t depth = node.in(0).shape.back();
    const int64_t blocks = blocks_in(depth);
    const int64_t run = node.has(kBlockIndices) ? 1 : block_size_ == 0 ? depth : block_size_;
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const uint8_t* codes =
          node.in(kWeights).as<uint8_t>() + column * bytes_for(block_size_ == 0 ? depth : blocks * block_size_);
      float* out = buffer + (column - columns.begin) * depth;
      for (int64_t first = 0; first < depth; first += run) {
        const int64_t block = node.has(kBlockIndices) ? index_at(node.in(kBlockIndices), first, blocks) : first / run;
        const float scale = node.in(kScales).as<float>()[column * blocks + block];
        const float zero = zero_point(node, column, block, blocks);
        const int64_t end = std::min(first + run, depth);
        int64_t i = first;
        if (bits_ == 4 && run >= 32) {
          float levels[16];
          for (int code = 0; code < 16; ++code) levels[code] = (static_cast<float>(code) - zero) * scale;
          for (; i + 2 <= end; i += 2) out[i] = levels[codes[i / 2] & 15], out[i + 1] = levels[codes[i / 2] >> 4];
        }
        for (; i < end; ++i) out[i] = (static_cast<float>(bit_field(codes, i, bits_)) - zero) * scale;
      }
    }
    return buffer;
  }

  float zero_point(const Execution& node, int64_t column, int64_t block, int64_t blocks) const {
    if (!node.has(kZeroPoints)) return static_cast<float>(1 << (bits_ - 1));
    const Tensor& points = node.in(kZeroPoints);
    if (points.type == ElementType::Float) return points.as<float>()[column * blocks + block];
    return packs_across_columns() ? bit_field(points.as<uint8_t>(), column, bits_)
                                  : bit_field(points.as<uint8_t>() + column * bytes_for(blocks), block, bits_);
  }

  int64_t bits_;
  int64_t block_size_;
  int64_t columns_;
};

// The two 4-bit codes of bitsandbytes, highest bits first. Blocks run on from one column into the next.
class Bnb4MatMul final : public DecodingMatMul {
 public:
  explicit Bnb4MatMul(const Lowering& node)
      : DecodingMatMul("Bnb4MatMul"),
        columns_(node.count("N")),
        block_size_(node.count("block_size")),
        levels_(node.get<int64_t>("quant_type") == 0 ? kFloat4 : kNormalFloat4) {}

  void infer_types(Inference& node) const override {
    node.expect_type(kWeights, {ElementType::Uint8});
    node.expect_type(kWeights + 1, kFloat32);
    DecodingMatMul::infer_types(node);
  }

 private:
  static constexpr float kFloat4[] = {0,     1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                                      -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
  static constexpr float kNormalFloat4[] = {
      -1,          -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
      0.07958030F, 0.16093020F,  0.24611230F,  0.33791524F,  0.44070983F,  0.56261700F,  0.72295684F,  1};

  Dim column_count(Inference& node, const Dim& depth) const override {
    expect_count(node, kWeights, ceil_div(depth * columns_, 2), "the weights' bytes");
    expect_count(node, kWeights + 1, ceil_div(depth * columns_, block_size_), "the scales");
    return columns_;
  }

  const float* decode(const Execution& node, Range columns, float* buffer) const override {
    const int64_t depth = node.in(0).shape.back();
    const uint8_t* codes = node.in(kWeights).as<uint8_t>();
    float* out = buffer;
    for (int64_t i = columns.begin * depth; i < columns.end * depth;) {
      const float scale = node.in(kWeights + 1).as<float>()[i / block_size_];
      const int64_t end = std::min(round_up(i + 1, block_size_), columns.end * depth);
      float scaled[16];
      std::transform(levels_, levels_ + 16, scaled, [scale](float level) { return level * scale; });
      if (i % 2 != 0) *out++ = scaled[codes[i++ / 2] & 15];
#pragma GCC unroll 4
      for (const uint8_t pair : std::span(codes + i / 2, (end - i) / 2)) {
        *out++ = scaled[pair >> 4];
        *out++ = scaled[pair & 15];
      }
      if ((end - i) % 2 != 0) *out++ = scaled[codes[end / 2] >> 4];
      i = end;
    }
    return buffer;
  }

  int64_t columns_;
  int64_t block_size_;
  const float* levels_;
};

// The inputs are the table, the indices, the scales and optionally the zero points. An index out of range gives zeros.
class GatherBlockQuantized final : public Indexing {
 public:
  explicit GatherBlockQuantized(const Lowering& node)
      : Indexing("GatherBlockQuantized"),
        gather_axis_(node.integer("gather_axis", 0)),
        block_axis_(node.integer("quantize_axis", 1)),
        block_size_(node.integer("block_size", 128) == 0 ? INT64_MAX / 2 : node.count("block_size", 128)),
        bits_(node.type() == ElementType::Uint8 ? node.integer("bits", 4) : 8) {
    check(bits_ == 2 || bits_ == 4 || bits_ == 8, ErrorCode::InvalidGraph, "bits is {}, but must be 2, 4 or 8", bits_);
  }

  void infer_types(Inference& node) const override {
    node.expect_type(0, kSmallIntegers | kSmallFloats | kBytes);
    node.expect_type(1, kIndexTypes);
    node.expect_type(2, kFloats);
    node.expect_same_type(3, 0);
    node.out().type = ElementType::Float;
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 1, SIZE_MAX);
    Dims table = node.shape(0);
    table.back() *= 8 / bits_;
    Dims blocks = table;
    Dim& length = blocks[checked_axis(block_axis_, blocks.size())];
    length = ceil_div(length, block_size_);
    node.expect_rank(2, blocks.size(), blocks.size());
    check_broadcasts_to(node.shape(2), blocks, "the scale");
    blocks.back() = ceil_div(blocks.back(), 8 / bits_);
    node.expect_shape(3, blocks);
    const auto axis = table.erase(table.begin() + checked_axis(gather_axis_, table.size()));
    table.insert(axis, node.shape(1).begin(), node.shape(1).end());
    node.out().shape = table;
  }

  void run(Execution& node) const override {
    const Tensor& codes = node.in(0);
    Shape table = codes.shape;
    table.back() *= 8 / bits_;
    const size_t axis = checked_axis(gather_axis_, table.size());
    const size_t block_axis = checked_axis(block_axis_, table.size());
    const int64_t inner = element_count(table, axis + 1);
    const std::vector<int64_t> indices = to_vector<int64_t>(node.in(1));
    // Along the last axis, a whole block has one scale.
    const bool has_runs = block_axis + 1 == table.size() && axis != block_axis;
    node.team.for_ranges(node.out().count() / inner, 8 * inner, [&](Range slices, int) {
      Shape at(table.size());
      for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
        float* y = node.out().as<float>() + slice * inner;
        const int64_t index = indices[slice % std::ssize(indices)];
        std::fill_n(y, inner, 0.0F);
        if (index < -table[axis] || index >= table[axis]) continue;
        const int64_t first = (slice / std::ssize(indices) * table[axis] + checked_index(index, table[axis])) * inner;
        for (int64_t i = 0, run = 0; i < inner; i += run) {
          for (int64_t a = std::ssize(table) - 1, rest = first + i; a >= 0; rest /= table[a--]) at[a] = rest % table[a];
          run = has_runs ? std::min(block_size_, table.back() - at.back()) : 1;
          at[block_axis] /= block_size_;
          const float scale = element(node.in(2), at, 8);
          const float zero = node.has(3)                        ? element(node.in(3), at, bits_)
                             : codes.type == ElementType::Uint8 ? static_cast<float>(1 << (bits_ - 1))
                                                                : 0;
          if (bits_ == 8) widen(codes.type, codes.data + first + i, 1, run, y + i);
          for (int64_t k = i; k < i + run; ++k)
            y[k] = ((bits_ == 8 ? y[k] : static_cast<float>(bit_field(codes.as<uint8_t>(), first + k, bits_))) - zero) *
                   scale;
        }
      }
    });
  }

 private:
  // An axis of size 1 broadcasts. Under 8 bits, the last one is packed.
  static float element(const Tensor& x, const Shape& at, int64_t bits) {
    int64_t offset = 0;
    for (size_t axis = 0; axis + (bits < 8 ? 1 : 0) < at.size(); ++axis)
      offset += x.shape[axis] == 1 ? 0 : at[axis] * x.strides[axis];
    if (bits < 8) return bit_field(x.as<uint8_t>() + offset, at.back(), bits);
    float value = 0;
    widen(x.type, x.data + offset * element_size(x.type), 1, 1, &value);
    return value;
  }

  int64_t gather_axis_;
  int64_t block_axis_;
  int64_t block_size_;
  int64_t bits_;
};

Value* rows_of_depth(Lowering& node) {
  return reshape_by(node, "RowsOfDepth", {node.input(0)}, [depth = node.count("K")](Inference& shapes) {
    shapes.expect_rank(0, 1, SIZE_MAX);
    check(!differ(shapes.shape(0).back(), depth), "the input has the shape {}, but K is {}", shapes.shape(0), depth);
    Dims shape = shapes.shape(0);
    shape.back() = depth;
    return shape;
  });
}

void lower_nbits(Lowering& node) {
  refuse_attributes(node, {"weight_prepacked"});
  constexpr int64_t kInt8Accuracy = 4;
  const CodedColumns form = {node.count("bits", 4), node.count("block_size"), node.count("K"), node.count("N"),
                             node.integer("accuracy_level", 0) == kInt8Accuracy};
  Value* zero_points = node.input(3);
  Value* y = form.has_kernel() && !node.input(4) && (!zero_points || zero_points->fact.type == ElementType::Uint8)
                 ? coded_product(node, form, node.input(0), node.input(1), node.input(2), zero_points)
                 : block_product(
                       node, rows_of_depth(node), nullptr,
                       {node.input(1), node.input(2), zero_points, form.bits, form.block, node.input(4), form.columns});
  node.finish({node.input(5) ? node.emit("Add", {y, node.input(5)}) : y});
}

void lower_bnb4(Lowering& node) {
  check(node.flag("transB", true), ErrorCode::NotImplemented, "transB = 0, which is for training, is not supported");
  node.finish(std::make_shared<Bnb4MatMul>(node), {rows_of_depth(node), nullptr, node.input(1), node.input(2)});
}

void lower_gather(Lowering& node) {
  node.set_result_type(0, node.stated_type(2));
  node.finish(std::make_shared<GatherBlockQuantized>(node));
}

constexpr OperatorEntry kEntries[] = {
    {"MatMulNBits", 3, 6, lower_nbits},
    {"MatMulBnb4", 3, 3, lower_bnb4},
    {"GatherBlockQuantized", 3, 4, lower_gather, kExact},
};

}  // namespace

Value* block_product(Builder& builder, Value* rows, Value* groups, const BlockCodes& weights) {
  return builder.add(std::make_shared<BlockMatMul>(weights),
                     {rows, groups, weights.codes, weights.scales, weights.zero_points, weights.block_indices});
}

OperatorEntries microsoft_low_bit_operators() { return kEntries; }

}  // namespace ortolan::engine
