// Measures a text encoder under a service's conditions: new shapes, and a core that is taken.
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <numeric>
#include <ortolan/ortolan.hpp>
#include <random>

#include "timing.h"

namespace {

using ortolan::Model;
using ortolan::cli::median;
using ortolan::cli::Stopwatch;

double seconds_for(const Model& model, int64_t length) {
  const auto ones = ortolan::Tensor::copy(std::vector<int64_t>(length, 1), {1, length});
  std::vector<ortolan::Input> inputs;
  for (const ortolan::Port& port : model.inputs()) inputs.emplace_back(port.name, ones);
  const Stopwatch stopwatch;
  model.run(inputs);
  return stopwatch.seconds();
}

void new_shapes(const char* path, int threads) {
  std::vector<int64_t> lengths(30);
  std::iota(lengths.begin(), lengths.end(), 3);
  std::vector<double> ratios;
  for (unsigned session = 0; session < 8; ++session) {
    const Model model(path, {.threads = threads});
    for (int warm_up = 0; warm_up < 10; ++warm_up) seconds_for(model, 2);
    std::ranges::shuffle(lengths, std::mt19937(session));
    for (const int64_t length : lengths) {
      const double first = seconds_for(model, length);
      ratios.push_back(first / seconds_for(model, length));
    }
  }
  std::printf("A shape never seen before, 3 to 32 tokens, %d thread(s): %+.1f%% over its repeat (median)\n", threads,
              100 * (median(ratios) - 1));
}

double runs_per_second(const Model& model, int64_t length) {
  int runs = 0;
  const Stopwatch stopwatch;
  for (; stopwatch.seconds() < 0.7; ++runs) seconds_for(model, length);
  return runs / stopwatch.seconds();
}

template <class First, class Second>
double median_ratio(const First& first, const Second& second) {
  std::vector<double> ratios(5);
  for (double& ratio : ratios) {
    ratio = first();
    ratio /= second();
  }
  return median(ratios);
}

// Keeps one core busy, from another process.
class Rival {
 public:
  Rival() : process_(fork()) {
    for (const Stopwatch lifetime; process_ == 0;) {
      if (lifetime.seconds() > 60) _exit(0);
    }
  }
  ~Rival() {
    if (process_ > 0) kill(process_, SIGKILL);
  }
  Rival(const Rival&) = delete;
  Rival& operator=(const Rival&) = delete;

 private:
  pid_t process_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2)
    throw std::invalid_argument("usage: serving MODEL.onnx, for a model whose inputs are all int64 [batch, length]");
  new_shapes(argv[1], 1);
  new_shapes(argv[1], 2);
  const Model one(argv[1], {.threads = 1});
  const Model two(argv[1], {.threads = 2});
  for (const int length : {12, 128}) {
    const auto alone = [&] { return runs_per_second(two, length); };
    const Rival rival;
    std::printf("One core taken, %d tokens: 2 threads take %.2fx the time of 1\n", length,
                median_ratio([&] { return runs_per_second(one, length); }, alone));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
