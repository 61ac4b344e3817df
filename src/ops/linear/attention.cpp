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

class Run {
 public:
  Run(const Attention& op, Execution& node)
      : op_(op),
        shape_(node.out().shape),
        q_(node.in(0), shape_),
        keys_(node.in(1), shape_),
        values_(node.in(2), shape_),
        out_(node.out(), shape_),
        depth_(node.in(0).shape.back()),
        length_(node.in(2).shape[node.in(2).rank() - 2]),
        width_(shape_.back()),
        tile_keys_(round_up(ceil_div(length_, std::max<int64_t>(ceil_div(length_, kTileKeys), 1)), k_.panel_width)),
        packed_keys_(node.scratch.take_for_each<float>(node.team.size(), packed_floats(depth_, length_))),
        packed_values_(node.scratch.take_for_each<float>(node.team.size(), packed_floats(length_, width_))),
        scores_(node.scratch.take_for_each<float>(node.team.size(), kTileQueries * score_stride())),
        packed_from_(node.scratch.take_for_each<const float*>(node.team.size(), 2)) {
    if (node.has(3)) bias_.emplace(node.in(3), shape_);
    for (int member = 0; member < node.team.size(); ++member) std::fill_n(packed_from_[member], 2, nullptr);
  }

  double multiplications_per_query() const {
    return static_cast<double>(length_) * static_cast<double>(depth_ + width_);
  }
  int64_t cycles_per_query() const {
    return static_cast<int64_t>(multiply_cycles(multiplications_per_query())) + length_ + 60;
  }

  void tile(int64_t head, Range queries, int member) const {
    pack(head, member);
    const float* q = q_.matrix(head, shape_) + queries.begin * q_.row_stride;
    const float* bias = bias_ ? bias_->matrix(head, shape_) + queries.begin * bias_->row_stride : nullptr;
    float* out = out_.matrix(head, shape_) + queries.begin * out_.row_stride;
    float* scores = scores_[member];
    std::array<float, kTileQueries> largest;
    std::array<float, kTileQueries> sum{};
    largest.fill(-kInfinity);

    const int64_t visible = visible_keys(bias, queries.size());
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
    for (int64_t r = 0; r < queries.size(); ++r, out += out_.row_stride) {
      if (length_ == 0 || (op_.zeros != Attention::kNever && sum[r] == 0) ||
          (op_.zeros == Attention::kIfNan && std::isnan(sum[r]))) {
        std::fill_n(out, width_, 0.0F);
      } else {
        k_.affine(out, 1 / sum[r], 0, width_, out);
      }
    }
  }

 private:
  // One line more than the keys, so that the rows of a tile fall into different cache sets.
  int64_t score_stride() const { return tile_keys_ + 16; }

  // Padding and causal masks hide the last keys from a whole tile, which then need not be computed. The count is a
  // whole number of panels, or all keys.
  int64_t visible_keys(const float* bias, int64_t rows) const {
    if (bias == nullptr) return length_;
    int64_t visible = 0;
    for (int64_t r = 0; r < (bias_->row_stride == 0 ? 1 : rows) && visible < length_; ++r, bias += bias_->row_stride) {
      const int64_t own = k_.length_above(bias, Attention::kMask, length_);
      // Without a key that clearly outweighs them, the masked ones do count.
      visible = own > 0 && bias[own - 1] > Attention::kMask / 1e10F ? std::max(visible, own) : length_;
    }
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
  const Run run(*this, node);
  const Shape& shape = node.out().shape;
  const int64_t heads = element_count(shape, 0, shape.size() - 2);
  const int64_t queries = shape[shape.size() - 2];
  const int64_t tiles = ceil_div(queries, kTileQueries);
  const auto queries_of = [&](int64_t tile) {
    const Range groups = part_of(ceil_div(queries, kTileRows), tiles, tile);
    return Range{groups.begin * kTileRows, std::min(groups.end * kTileRows, queries)};
  };
  node.team.for_ranges(heads * tiles, ceil_div(queries, tiles) * run.cycles_per_query() + 500,
                       [&](Range range, int member) {
                         const FloatMode mode(FloatMode::kFlush);
                         for (int64_t i = range.begin; i < range.end; ++i)
                           run.tile(i / tiles, queries_of(i % tiles), member);
                       });
  node.operations = 2 * static_cast<double>(heads * queries) * run.multiplications_per_query();
}

}  // namespace ortolan::engine
