#pragma once

#include "ops/convolution/window.h"

namespace ortolan::engine {

// Packs a filter [outputs, inputs, taps...] as a matrix whose rows go by tap and then by input. The source may be
// unaligned.
void pack_filter(const Tensor& filter, float* packed);

// Convolution as a matrix product that reads the input in place, through a table of addresses. Taps in the padding read
// zeros.
class DirectConvolution {
 public:
  // Each tap reads `channels` floats. No call of `compute` may have more than `most_rows` pixels.
  DirectConvolution(const Window& window, int64_t channels, int64_t most_rows, Execution& node);

  // `window` is the constructor's, or one with no more taps. `product` brings the columns, the weights and the
  // destination.
  void compute(const Window& window, Pixels input, Range pixels, Product product, int member) const;

  // A pixel of padding.
  const float* zeros() const { return zeros_; }

 private:
  void fill_table(const Window& window, Pixels input, Range pixels, bool merges, int member) const;

  // What a member's table describes now. Neighbouring blocks often differ only in their columns.
  struct Filled {
    const Window* window;
    const float* input;
    int64_t first;
    int64_t end;
  };

  int64_t channels_;
  const float* zeros_ = nullptr;
  PerMember<const float*> tables_;
  PerMember<float> patches_;
  PerMember<Filled> filled_;
};

}  // namespace ortolan::engine
