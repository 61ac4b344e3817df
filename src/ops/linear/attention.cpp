#include "ops/linear/attention.h"

#include <array>
#include <cmath>

#include "base/cpu.h"
#include "kernels/dispatch.h"
#include "ops/linear/blocking.h"
#include "ops/linear/matmul.h"

namespace ortolan::engine {
namespace {

// A tile of scores takes 96 KB at most, so it stays near the core between the two products.
constexpr int64_t kTileQueries = 8 * int64_t{kTileRows};
constexpr int64_t kTileKeys = 512;

// A stack of matrices, broadcast to the batch axes of the output.
struct Stack {
  Stack(const Tensor& tensor, const Shape& output)
      : data(tensor.as<float>()), strides(broadcast_strides(tensor.shape, tensor.strides, output)) {
    row_stride = strides[strides.size() - 2];
    column_stride = strides.back();
  }

  float* matrix(int64_t index, const Shape& output) const {
    return data + offset_of(index, output, strides, output.size() - 2);
  }

  float* data;
  Strides strides;
  int64_t row_stride;
  int64_t column_stride;
};

// What both ways through the scores share.
class Operands {
 public:
  Operands(const Attention& op, const Execution& node)
      : op_(op),
        shape_(node.out().shape),
        q_(node.in(0), shape_),
        keys_(node.in(1), shape_),
        values_(node.in(2), shape_),
        out_(node.out(), shape_),
        depth_(node.in(0).shape.back()),
        length_(node.in(2).shape[node.in(2).rank() - 2]),
        width_(shape_.back()),
        heads_(element_count(shape_, 0, shape_.size() - 2)),
        queries_(shape_[shape_.size() - 2]) {
    if (node.has(3)) bias_.emplace(node.in(3), shape_);
  }

  // Packing keys and values would then cost more than it saves.
  bool has_few_queries() const {
    return queries_ <= 4 && length_ > 0 && keys_.row_stride == 1 && values_.column_stride == 1;
  }
  double operations() const { return 2 * static_cast<double>(heads_ * queries_) * multiplications_per_query(); }

 protected:
  double multiplications_per_query() const {
    return static_cast<double>(length_) * static_cast<double>(depth_ + width_);
  }

  // Padding and causal masks hide the last keys, which then need not be computed.
  int64_t visible_keys(const float* bias) const {
    const int64_t count = bias ? k_.length_above(bias, Attention::kMask, length_) : 0;
    // Without a key that clearly outweighs them, the masked ones do count.
    return count > 0 && bias[count - 1] > Attention::kMask / 1e10F ? count : length_;
  }

  void divide_by_weight(float* out, float sum) const {
    if (length_ == 0 || (op_.zeros != Attention::kNever && sum == 0) ||
        (op_.zeros == Attention::kIfNan && std::isnan(sum))) {
      std::fill_n(out, width_, 0.0F);
    } else {
      k_.affine(out, 1 / sum, 0, width_, out);
    }
  }

  const Kernels& k_ = kernels();
  const Attention& op_;
  const Shape& shape_;
  Stack q_;
  Stack keys_;
  Stack values_;
  Stack out_;
  std::optional<Stack> bias_;
  int64_t depth_;
  int64_t length_;
  int64_t width_;
  int64_t heads_;
  int64_t queries_;
};

// Reads keys and values where they lie. A segment of them serves all heads that share it while it is in the
// first-level cache, and the segments' results are weighed together at the end.
class BySegments : Operands {
 public:
  explicit BySegments(const Operands& operands) : Operands(operands) {}

  void run(Execution& node) const {
    const size_t last = shape_.size() - 3;
    const int64_t sharing =
        shape_.size() > 2 && keys_.strides[last] == 0 && values_.strides[last] == 0 ? shape_[last] : 1;
    const int64_t segments = ceil_div(length_, kSegmentKeys);
    const int64_t rows = heads_ * queries_;
    auto* const all = node.scratch.take<Row>(rows);
    // For each row and segment: the weighted sum of its values, then the largest score and the sum of the weights.
    const int64_t stride = round_up(width_ + 2, 16);
    auto* const parts = node.scratch.take<float>(checked_mul(rows * segments, stride));
    for (int64_t i = 0; i < rows; ++i) {
      const auto row_of = [&](const Stack& stack) {
        return stack.matrix(i / queries_, shape_) + i % queries_ * stack.row_stride;
      };
      const float* bias = bias_ ? row_of(*bias_) : nullptr;
      all[i] = {row_of(q_), bias, row_of(out_),
                i > 0 && bias == all[i - 1].bias ? all[i - 1].visible : visible_keys(bias)};
    }
    const int64_t group = sharing * queries_;
    const int64_t cycles = (group + 1) * (length_ / segments) * (depth_ + width_ + 16) / k_.lanes + 200;
    node.team.for_ranges(heads_ / sharing * segments, cycles, [&](Range items, int) {
      const FloatMode mode(FloatMode::kFlush);
      for (int64_t item = items.begin; item < items.end; ++item) {
        const int64_t first_row = item / segments * group;
        attend({all + first_row, static_cast<size_t>(group)}, first_row / queries_,
               part_of(length_, segments, item % segments), parts + (first_row * segments + item % segments) * stride,
               segments * stride);
      }
    });
    const PerMember<float> fades = node.scratch.take_for_each<float>(node.team.size(), segments);
    node.team.for_ranges(rows, segments * (width_ / 4 + 10) + 60, [&](Range range, int member) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const float* own = parts + i * segments * stride;
        float* fade = fades[member];
        float largest = -kInfinity;
        for (int64_t s = 0; s < segments; ++s) largest = std::max(largest, fade[s] = own[s * stride + width_]);
        k_.exp_and_sum(fade, largest == -kInfinity ? 0 : largest, segments, fade);
        float sum = 0;
        for (int64_t s = 0; s < segments; ++s) sum += fade[s] * own[s * stride + width_ + 1];
        k_.weigh_rows(fade, own, stride, segments, width_, all[i].out);
        divide_by_weight(all[i].out, sum);
      }
    });
    node.method = "in place";
  }

 private:
  static constexpr int64_t kSegmentKeys = 80;

  struct Row {
    const float* q;
    const float* bias;
    float* out;
    int64_t visible;
  };

  void attend(std::span<const Row> rows, int64_t head, Range segment, float* parts, int64_t stride) const {
    constexpr size_t kAtOnce = 8;
    const float* keys = keys_.matrix(head, shape_) + segment.begin * keys_.column_stride;
    const float* values = values_.matrix(head, shape_) + segment.begin * values_.row_stride;
    const auto count = [&](size_t r) {
      return std::clamp<int64_t>(rows[r].visible - segment.begin, 0, segment.size());
    };
    float scores[kAtOnce][kSegmentKeys];
    for (size_t first = 0; first < rows.size(); first += kAtOnce) {
      const size_t end = std::min(first + kAtOnce, rows.size());
      for (size_t r = first; r < end; ++r) {
        float* own = scores[r - first];
        k_.dot_rows(rows[r].q, keys, keys_.column_stride, count(r), depth_, own);
        const float peak =
            k_.scale_and_max(own, op_.scale, rows[r].bias ? rows[r].bias + segment.begin : nullptr, count(r), own);
        parts[r * stride + width_] = peak;
        parts[r * stride + width_ + 1] = k_.exp_and_sum(own, peak == -kInfinity ? 0 : peak, count(r), own);
      }
      for (size_t r = first; r < end; ++r)
        k_.weigh_rows(scores[r - first], values, values_.row_stride, count(r), width_, parts + r * stride);
    }
  }
};

// Packs the keys and values of a head, and takes tiles of queries through both products.
class ByTiles : Operands {
 public:
  ByTiles(const Operands& operands, Execution& node)
      : Operands(operands),
        tile_keys_(round_up(ceil_div(length_, std::max<int64_t>(ceil_div(length_, kTileKeys), 1)), k_.panel_width)),
        packed_keys_(node.scratch.take_for_each<float>(node.team.size(), packed_floats(depth_, length_))),
        packed_values_(node.scratch.take_for_each<float>(node.team.size(), packed_floats(length_, width_))),
        scores_(node.scratch.take_for_each<float>(node.team.size(), kTileQueries * score_stride())),
        packed_from_(node.scratch.take_for_each<const float*>(node.team.size(), 2)) {
    for (int member = 0; member < node.team.size(); ++member) std::fill_n(packed_from_[member], 2, nullptr);
  }

  void run(Execution& node) const {
    const int64_t tiles = ceil_div(queries_, kTileQueries);
    const auto queries_of = [&](int64_t tile) {
      const Range groups = part_of(ceil_div(queries_, kTileRows), tiles, tile);
      return Range{groups.begin * kTileRows, std::min(groups.end * kTileRows, queries_)};
    };
    const int64_t cycles_per_query = static_cast<int64_t>(multiply_cycles(multiplications_per_query())) + length_ + 60;
    node.team.for_ranges(heads_ * tiles, ceil_div(queries_, tiles) * cycles_per_query + 500,
                         [&](Range range, int member) {
                           const FloatMode mode(FloatMode::kFlush);
                           for (int64_t i = range.begin; i < range.end; ++i)
                             tile(i / tiles, queries_of(i % tiles), member);
                         });
  }

 private:
  void tile(int64_t head, Range queries, int member) const {
    pack(head, member);
    const float* q = q_.matrix(head, shape_) + queries.begin * q_.row_stride;
    const float* bias = bias_ ? bias_->matrix(head, shape_) + queries.begin * bias_->row_stride : nullptr;
    float* out = out_.matrix(head, shape_) + queries.begin * out_.row_stride;
    float* scores = scores_[member];
    std::array<float, kTileQueries> largest;
    std::array<float, kTileQueries> sum{};
    largest.fill(-kInfinity);

    const int64_t visible = visible_panels(bias, queries.size());
    for (int64_t first = 0; first < visible; first += tile_keys_) {
      const int64_t count = std::min(tile_keys_, visible - first);
      // The packed keys are padded with zeros, and whole vectors are faster to write.
      k_.multiply({.rows = queries.size(),
                   .columns = round_up(count, k_.lanes),
                   .depth = depth_,
                   .a = q,
                   .a_stride = q_.row_stride,
                   .b = packed_keys_[member] + first * depth_,
                   .b_is_cached = true,
                   .c = scores,
                   .c_stride = score_stride()});
      std::array<float, kTileQueries> peak;
      for (int64_t r = 0; r < queries.size(); ++r) {
        float* row = scores + r * score_stride();
        peak[r] = std::max(
            largest[r],
            k_.scale_and_max(row, op_.scale, bias ? bias + r * bias_->row_stride + first : nullptr, count, row));
      }
      for (int64_t r = 0; r < queries.size(); ++r) {
        float* row = scores + r * score_stride();
        if (first > 0 && peak[r] > largest[r]) {
          const float fade = std::exp(largest[r] - peak[r]);
          sum[r] *= fade;
          k_.affine(out + r * out_.row_stride, fade, 0, width_, out + r * out_.row_stride);
        }
        largest[r] = peak[r];
        // While every key so far is masked, each must count as zero and not as NaN.
        sum[r] += k_.exp_and_sum(row, peak[r] == -kInfinity ? 0 : peak[r], count, row);
      }
      // A panel at a time, because the panels are packed for all keys and only some may be visible.
      for (int64_t column = 0; column < width_; column += k_.panel_width) {
        const int64_t columns = std::min<int64_t>(k_.panel_width, width_ - column);
        k_.multiply({.rows = queries.size(),
                     .columns = columns,
                     .depth = count,
                     .a = scores,
                     .a_stride = score_stride(),
                     .b = packed_values_[member] + column * length_ + packed_floats(first, columns),
                     .b_is_cached = true,
                     .c = out + column,
                     .c_stride = out_.row_stride,
                     .finish = {.addend = first > 0 ? out + column : nullptr, .addend_stride = out_.row_stride}});
      }
    }
    for (int64_t r = 0; r < queries.size(); ++r) divide_by_weight(out + r * out_.row_stride, sum[r]);
  }

  // One line more than the keys, so that the rows of a tile fall into different cache sets.
  int64_t score_stride() const { return tile_keys_ + 16; }

  // The keys that any query of a tile sees: a whole number of panels, or all.
  int64_t visible_panels(const float* bias, int64_t rows) const {
    int64_t visible = visible_keys(bias);
    for (int64_t r = 1; r < rows && visible < length_ && bias_->row_stride != 0; ++r)
      visible = std::max(visible, visible_keys(bias + r * bias_->row_stride));
    return std::min(round_up(visible, k_.panel_width), length_);
  }

  void pack(int64_t head, int member) const {
    const float* keys = keys_.matrix(head, shape_);
    const float* values = values_.matrix(head, shape_);
    const float** packed_from = packed_from_[member];
    if (std::exchange(packed_from[0], keys) != keys)
      k_.pack(keys, depth_, length_, keys_.row_stride, keys_.column_stride, packed_keys_[member]);
    if (std::exchange(packed_from[1], values) != values)
      k_.pack(values, length_, width_, values_.row_stride, values_.column_stride, packed_values_[member]);
  }

  int64_t tile_keys_;
  PerMember<float> packed_keys_;
  PerMember<float> packed_values_;
  PerMember<float> scores_;
  PerMember<const float*> packed_from_;
};

}  // namespace

void Attention::infer_types(Inference& node) const {
  for (size_t input = 0; input < node.inputs.size(); ++input) node.expect_type(input, kFloat32);
  Operator::infer_types(node);
}

void Attention::infer_shapes(Inference& node) const {
  Dims scores = matmul_shape(node.shape(0), node.shape(1), node.assumptions);
  if (node.has(3)) scores = broadcast(scores, node.shape(3), node.assumptions);
  node.out().shape = matmul_shape(scores, node.shape(2), node.assumptions);
}

void Attention::arrange(Arrangement& node) const {
  const Tensor& q = node.in(0);
  if (q.shape.back() > 1 && q.strides.back() != 1) node.require_dense(0);
  const int64_t length = node.in(2).shape[node.in(2).rank() - 2];
  if (node.has(3) && length > 1) {
    const Tensor& bias = node.in(3);
    Shape rows = bias.rank() == 0 ? Shape{length} : bias.shape;
    rows.back() = length;
    if (rows != bias.shape || bias.strides.back() != 1) node.copies.push_back({3, rows, dense_strides(rows)});
  }
  // The heads of one query end up side by side, which is how the next projection reads them.
  Tensor& out = node.out();
  Axes order = row_major(out.rank());
  if (out.rank() > 3) std::rotate(order.begin() + 1, order.end() - 2, order.end() - 1);
  out.strides = dense_strides(out.shape, order);
}

void Attention::run(Execution& node) const {
  const Operands operands(*this, node);
  operands.has_few_queries() ? BySegments(operands).run(node) : ByTiles(operands, node).run(node);
  node.operations = operands.operations();
}

}  // namespace ortolan::engine
