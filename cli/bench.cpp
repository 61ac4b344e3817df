#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "feed.h"
#include "peer.h"
#include "timing.h"
#include "values.h"

namespace ortolan::cli {
namespace {

// From loading the model to its first answer, and the growth of the peak resident memory over three runs.
struct Start {
  double seconds = NAN;
  double bytes = NAN;
};

double memory_figure(std::string_view name) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != name) continue;
  double kilobytes = NAN;
  status >> kilobytes;
  return 1024 * kilobytes;
}

class Contender {
 public:
  Contender(const Arguments& arguments, const Api& api)
      : model_(arguments.model, options_in(api, arguments), quiet_environment(api)) {
    seconds_to_answer = since_start_.seconds();
    feed_.emplace(Feed(arguments, model_.inputs()).copy_for(api));
    inputs_ = feed_->inputs();
    const Stopwatch first_run;
    answer = model_.run(inputs_);
    seconds_to_answer += first_run.seconds();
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

  const Feed& feed() const { return *feed_; }

  double seconds_to_answer = 0;
  std::vector<double> turns;
  Outputs answer;

 private:
  Stopwatch since_start_;
  Model model_;
  std::optional<Feed> feed_;
  std::vector<Input> inputs_;
};

// In a process of its own, where nothing has been loaded before. Its errors come again in this one.
Start measure_start(const Arguments& arguments, const std::string& library) {
  void* page = mmap(nullptr, sizeof(Start), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto* start = page == MAP_FAILED ? nullptr : new (page) Start;
  const pid_t child = start ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    try {
      const Api api = library.empty() ? Api() : load_library(library);
      const double before = memory_figure("VmRSS:");
      Contender contender(arguments, api);
      contender.answer = {};
      contender.take_turn(0);
      *start = {contender.seconds_to_answer, memory_figure("VmHWM:") - before};
    } catch (const std::exception&) {
      _exit(kFailure);
    }
    _exit(kSuccess);
  }
  waitpid(child, nullptr, 0);
  return *start;
}

Json figures(const Contender& contender, const Start& start) {
  return {{"run_seconds", median(contender.turns)}, {"start_seconds", start.seconds}, {"memory_bytes", start.bytes}};
}

void print_row(std::string_view name, const Json& row) {
  std::println("{:10}{:14.4g}{:20.4g}{:>12}", name, 1e3 * row["run_seconds"].get<double>(),
               1e3 * row["start_seconds"].get<double>(), byte_size(row["memory_bytes"]));
}

}  // namespace

ExitCode bench(const Arguments& arguments) {
  constexpr int kTurns = 8;
  // Both engines live in this process, so the workers of one get time to stop spinning before the other's turn.
  constexpr std::chrono::milliseconds kPause(150);
  const bool compares = !arguments.other_library.empty();
  std::optional<ProgressBar> progress(std::in_place, "Measuring", kTurns + 1);
  // Whoever goes first would pay for reading the file.
  measure_start(arguments, "");
  const Start other_start = compares ? measure_start(arguments, arguments.other_library) : Start();
  const Start our_start = measure_start(arguments, "");
  Contender ours(arguments, Api());
  std::optional<Contender> other;
  if (compares) other.emplace(arguments, load_library(arguments.other_library));
  std::vector<double> ratios;
  for (int turn = 0; turn < kTurns; ++turn) {
    progress->advance();
    if (other) std::this_thread::sleep_for(kPause);
    ours.take_turn(arguments.seconds / kTurns);
    if (!other) continue;
    std::this_thread::sleep_for(kPause);
    other->take_turn(arguments.seconds / kTurns);
    ratios.push_back(other->turns.back() / ours.turns.back());
  }
  progress.reset();

  double error = 0;
  for (size_t i = 0; other && i < ours.answer.size(); ++i)
    error = std::max(error, difference(ours.answer, other->answer, i));
  const bool agrees = !other || error <= tolerance_for(arguments);
  Json report = {{"inputs", ours.feed().to_json()}, {"ortolan", figures(ours, our_start)}};
  if (other)
    report.update({{"other", figures(*other, other_start)},
                   {"speed_ratio", median(ratios)},
                   {"relative_error", error},
                   {"agree", agrees}});
  if (arguments.json) {
    print_json(report);
  } else {
    std::println("Inputs: {}\n{:10}{:>14}{:>20}{:>12}", ours.feed().describe(), "", "ms per run", "ms to first answer",
                 "memory");
    print_row("Ortolan", report["ortolan"]);
    if (other) print_row("other", report["other"]);
    if (other)
      std::println("Ortolan is {:.2f}x as fast. The answers differ by {:.1e} (relative L2 error).", median(ratios),
                   error);
    if (!agrees) std::println("That is past the tolerance. `ortolan check` finds the node at which it begins.");
  }
  return agrees ? kSuccess : kAnswersDiffer;
}

}  // namespace ortolan::cli
