#include <dlfcn.h>
#include <fmt/format.h>

#include <cmath>
#include <thread>

#include "feed.h"
#include "timing.h"

namespace ortolan::cli {
namespace {

Api load_library(const std::string& path) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);
  // By an absolute path, since a bare name would find our own library, which is already loaded under the same one.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(fmt::format("cannot load the library '{}': {}", path, dlerror()));
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
  if (entry == nullptr) throw Error(fmt::format("'{}' does not export OrtGetApiBase", path));
  return Api(*entry());
}

class Contender {
 public:
  Contender(const Arguments& arguments, const Api& api)
      : model_(arguments.model, {.threads = arguments.threads},
               Environment({.log_level = ORT_LOGGING_LEVEL_ERROR, .api = api})),
        load_seconds_(since_start_.seconds()),
        feed_(arguments, model_, api),
        inputs_(feed_.inputs()) {
    const Stopwatch first_run;
    answer_ = model_.run(inputs_);
    load_seconds_ += first_run.seconds();
  }

  void take_turn(double seconds) {
    model_.run(inputs_);
    const Stopwatch turn;
    double runs = 0;
    do {
      model_.run(inputs_);
      ++runs;
    } while (turn.seconds() < seconds);
    turns.push_back(turn.seconds() / runs);
  }

  void print(std::string_view name) const {
    fmt::print("{:10}{:14.4g}{:20.4g}\n", name, 1e3 * median(turns), 1e3 * load_seconds_);
  }
  const Feed& feed() const { return feed_; }
  const Outputs& answer() const { return answer_; }

  std::vector<double> turns;

 private:
  Stopwatch since_start_;
  Model model_;
  double load_seconds_;
  Feed feed_;
  std::vector<Input> inputs_;
  Outputs answer_;
};

double relative_error(const Tensor& ours, const Tensor& theirs) {
  if (ours.shape() != theirs.shape() || ours.type() != theirs.type()) return INFINITY;
  const std::vector<double> a = to_doubles(ours);
  const std::vector<double> b = to_doubles(theirs);
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) error += (a[i] - b[i]) * (a[i] - b[i]);
    if (std::isfinite(b[i])) size += b[i] * b[i];
  }
  return error == 0 ? 0 : std::isnan(error) ? INFINITY : std::sqrt(error / size);
}

}  // namespace

void bench(const Arguments& arguments) {
  constexpr int kTurns = 8;
  // Both engines live in this process, so the workers of one get time to stop spinning before the other's turn.
  constexpr std::chrono::milliseconds kPause(150);
  Contender ours(arguments, Api());
  std::optional<Contender> other;
  if (!arguments.other_library.empty()) other.emplace(arguments, load_library(arguments.other_library));
  std::vector<double> ratios;
  for (int turn = 0; turn < kTurns; ++turn) {
    if (other) std::this_thread::sleep_for(kPause);
    ours.take_turn(arguments.seconds / kTurns);
    if (!other) continue;
    std::this_thread::sleep_for(kPause);
    other->take_turn(arguments.seconds / kTurns);
    ratios.push_back(other->turns.back() / ours.turns.back());
  }

  fmt::print("Inputs: {}\n{:10}{:>14}{:>20}\n", ours.feed().describe(), "", "ms per run", "ms to first answer");
  ours.print("Ortolan");
  if (!other) return;
  other->print("other");
  double error = 0;
  for (size_t i = 0; i < ours.answer().size(); ++i)
    error = std::max(error, relative_error(ours.answer()[i], other->answer()[i]));
  fmt::print("Ortolan is {:.2f}x as fast. The answers differ by {:.1e} (relative L2 error).\n", median(ratios), error);
}

}  // namespace ortolan::cli
