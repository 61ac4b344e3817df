#include <bit>
#include <kissfft.hh>
#include <mutex>
#include <numbers>

#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/registry.h"
#include "tensor/widen.h"

namespace ortolan::engine {
namespace {

using Complex = std::complex<double>;

bool has_small_factors(int64_t length) {
  for (const int64_t factor : {2, 3, 5}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// The forward transform of one length. With a prime factor above 5, it becomes a convolution of a longer, smooth length
// (Bluestein's method), so that any length takes n log n.
class Transform {
 public:
  explicit Transform(int64_t length) : length(length), padded(padded_length(length)), fft_(padded, false) {
    if (padded == length) return;
    std::vector<Complex> filter(padded);
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length)));
      filter[i] = filter[(padded - i) % padded] = std::conj(chirp_[i]) / static_cast<double>(padded);
    }
    response_.resize(padded);
    fft_.transform(filter.data(), response_.data());
  }

  // Both have room for `padded` numbers, and `in` is overwritten.
  void run(Complex* in, Complex* out) const {
    if (length == 1) return static_cast<void>(*out = *in);
    if (padded == length) return fft_.transform(in, out);
    for (int64_t i = 0; i < padded; ++i) in[i] = i < length ? in[i] * chirp_[i] : 0;
    fft_.transform(in, out);
    for (int64_t i = 0; i < padded; ++i) in[i] = std::conj(out[i] * response_[i]);
    fft_.transform(in, out);
    for (int64_t i = 0; i < length; ++i) out[i] = std::conj(out[i]) * chirp_[i];
  }

  const int64_t length;
  const int64_t padded;

 private:
  static int64_t padded_length(int64_t length) {
    return has_small_factors(length) ? length
                                     : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  }

  kissfft<double> fft_;
  std::vector<Complex> chirp_;
  std::vector<Complex> response_;
};

// The inputs are the signal, an optional length, and the axis.
class Dft final : public Operator {
 public:
  // Exporters compute the phase of an STFT from imaginary / real and the sign of the former. That gives NaN for 0 / 0,
  // and -pi for a negative real bin. With `keeps_phase`, an imaginary zero becomes the smallest normal number, unless
  // all is silent.
  Dft(bool is_inverse, bool is_one_sided, bool keeps_phase = false)
      : Operator("DFT"), is_inverse_(is_inverse), is_one_sided_(is_one_sided), keeps_phase_(keeps_phase) {}

  void infer_types(Inference& node) const override {
    node.expect_type(0, kNativeFloats);
    node.expect_type(1, kIndexTypes);
    node.expect_type(2, kIndexTypes);
    Operator::infer_types(node);
  }

  void infer_shapes(Inference& node) const override {
    node.expect_rank(0, 2, SIZE_MAX);
    node.expect_scalar(1);
    node.expect_scalar(2);
    const Dims& x = node.shape(0);
    check(!differ(x.back(), 1) || !differ(x.back(), 2), "the signal has the shape {}, but its last axis must be 1 or 2",
          x);
    const std::optional<Shape> stated = node.integers(2);
    Dims& shape = node.out().shape.emplace(stated ? x : Dims(x.size(), Dim::unknown()));
    shape.back() = gives_reals() ? 1 : 2;
    if (!stated) return;
    const size_t axis = checked_axis(stated->back(), x.size());
    check(axis + 1 < x.size(), "the axis must not be the last, which holds the parts of complex numbers");
    const Dim length = node.has(1)     ? node.elements(1).value_or(Dims{Dim::unknown()})[0]
                       : gives_reals() ? (x[axis] - 1) * 2
                                       : x[axis];
    check(length.highest() >= (node.has(1) ? 1 : 0), "the length of the transform is {}, but must be positive", length);
    shape[axis] = is_one_sided_ && !is_inverse_ ? min(floor_div(length, 2) + 1, length) : length;
  }

  void run(Execution& node) const override {
    with_float_type(node.out().type, [&]<class T>(T) { run_as<T>(node); });
  }

 private:
  bool gives_reals() const { return is_inverse_ && is_one_sided_; }

  std::shared_ptr<const Transform> transform_of(int64_t length) const {
    const std::scoped_lock lock(mutex_);
    if (!latest_ || latest_->length != length) latest_ = std::make_shared<const Transform>(length);
    return latest_;
  }

  template <class T>
  void run_as(Execution& node) const {
    const Tensor& x = node.in(0);
    const Tensor& y = node.out();
    const size_t axis = checked_axis(node.integer(2), x.rank());
    const int64_t length = node.has(1) ? node.integer(1) : gives_reals() ? y.shape[axis] : x.shape[axis];
    const std::shared_ptr<const Transform> transform = transform_of(length);
    const int64_t inner = element_count(x.shape, axis + 1, x.rank() - 1);
    const int64_t given = std::min(x.shape[axis], gives_reals() ? length / 2 + 1 : length);
    // The inverse is the forward transform between two conjugations.
    const double sign = is_inverse_ ? -1 : 1;
    const double scale = is_inverse_ ? 1 / static_cast<double>(length) : 1;
    const PerMember<Complex> buffers = node.scratch.take_for_each<Complex>(node.team.size(), 2 * transform->padded);
    node.team.for_ranges(
        y.count() / y.shape[axis] / y.shape.back(), 40 * transform->padded, [&](Range lines, int member) {
          Complex* in = buffers[member];
          Complex* out = in + transform->padded;
          for (int64_t line = lines.begin; line < lines.end; ++line) {
            const auto at = [&](const Tensor& t, int64_t i) {
              return t.as<T>() + ((line / inner * t.shape[axis] + i) * inner + line % inner) * t.shape.back();
            };
            std::fill_n(in, length, 0);
            for (int64_t i = 0; i < given; ++i)
              in[i] = Complex(at(x, i)[0], x.shape.back() == 2 ? sign * at(x, i)[1] : 0);
            for (int64_t i = 1; gives_reals() && 2 * i < length; ++i) in[length - i] = std::conj(in[i]);
            const bool avoids_zeros = keeps_phase_ && std::count(in, in + length, Complex()) < length;
            transform->run(in, out);
            for (int64_t i = 0; avoids_zeros && i < length; ++i) {
              if (out[i].imag() == 0) out[i].imag(std::numeric_limits<T>::min());
            }
            for (int64_t i = 0; i < y.shape[axis]; ++i) {
              at(y, i)[0] = static_cast<T>(scale * out[i].real());
              if (!gives_reals()) at(y, i)[1] = static_cast<T>(sign * scale * out[i].imag());
            }
          }
        });
  }

  bool is_inverse_;
  bool is_one_sided_;
  bool keeps_phase_;
  // The tables of the length last used.
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Transform> latest_;
};

void lower_dft(Lowering& node) {
  Value* axis = node.input(2) ? node.input(2) : node.integers({node.opset() < 20 ? node.integer("axis", 1) : -2});
  node.finish(std::make_shared<Dft>(node.flag("inverse"), node.flag("onesided")), {node.input(0), node.input(1), axis});
}

void lower_stft(Lowering& node) {
  // PyTorch exports real signals without their last axis.
  Value* signal = reshape_by(node, "Signal", {node.input(0)}, [](Inference& shapes) {
    shapes.expect_rank(0, 2, 3);
    Dims shape = shapes.shape(0);
    shape.resize(3, 1);
    return shape;
  });
  Value* length =
      node.input(3) ? node.input(3) : size_of(node, node.input(2) ? node.input(2) : signal, node.input(2) ? 0 : 1);
  Value* frames = sliding_windows(node, signal, 1, length, node.input(1));
  if (node.input(2)) frames = node.emit("Mul", {frames, node.input(2)});
  node.finish(std::make_shared<Dft>(false, node.flag("onesided", true), true),
              {move_axis(node, frames, 3, 2), nullptr, node.integers({2})});
}

constexpr OperatorEntry kEntries[] = {{"DFT", 1, 3, lower_dft}, {"STFT", 2, 4, lower_stft}};

}  // namespace

OperatorEntries fourier_operators() { return kEntries; }

}  // namespace ortolan::engine
