#pragma once

#include <array>
#include <mutex>

#include "base/janitor.h"
#include "ops/convolution/window.h"
#include "ops/linear/epilogue.h"

namespace ortolan::engine {

// A convolution with everything resolved.
struct ConvolutionJob {
  const Window& window;
  Pixels input;
  int64_t input_channels;
  Pixels output;
  int64_t output_channels;
  const float* weights;  // as `pack_filter` writes them
  const BoundEpilogue& epilogue;
};

// The form that beats the direct method by the cost rule, if any does. It depends on the shapes alone.
std::optional<WinogradForm> choose_winograd(const ConvolutionJob& job);

// A filter's Winograd forms. They are several times its size and pay only at some image sizes, so each is made on first
// need. Any but that of the filter's first run goes again when it is idle.
class WinogradWeights final : public PackedState {
 public:
  // Null without a form.
  Memory get(std::optional<WinogradForm> form, const ConvolutionJob& job, Team& team);

 private:
  struct Form {
    Memory memory;
    std::optional<Bounds::Clock::time_point> idle_at;
  };

  bool tidy();

  std::atomic<bool> has_run_ = false;
  std::mutex mutex_;
  std::array<Form, std::size(kWinogradSchemes)> forms_;
  Chore chore_{[this] { return tidy(); }};
};

void run_winograd(WinogradForm form, const float* weights, const ConvolutionJob& job, Execution& node);

}  // namespace ortolan::engine
