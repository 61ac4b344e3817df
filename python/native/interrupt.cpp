#include "interrupt.h"

#include <atomic>
#include <csignal>
#include <ctime>
#include <thread>

namespace ortolan::python {
namespace {

// Python's own handler only notes the signal, for when the main thread is back. Ours goes in front of it.
struct sigaction pythons_action;
std::atomic<OrtRunOptions*> running = nullptr;
std::atomic<int> handlers_at_work = 0;
std::atomic<bool> was_interrupted = false;

void on_interrupt(int number) {
  ++handlers_at_work;
  pythons_action.sa_handler(number);
  if (OrtRunOptions* options = running) {
    was_interrupted = true;
    api()->RunOptionsSetTerminate(options);
  }
  --handlers_at_work;
}

// A program with a handler of its own decides for itself, so its runs go on. Setting any handler removes ours.
// Returns the main thread.
unsigned long renew_handler() {
  static unsigned long main_thread = 0;
  static timespec checked = {};
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec == checked.tv_nsec && now.tv_sec == checked.tv_sec) return main_thread;
  checked = now;
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_interrupt) return main_thread;
  main_thread = nb::cast<unsigned long>(bridge("interruptible_thread"));
  const bool is_pythons =
      action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN && (action.sa_flags & SA_SIGINFO) == 0;
  if (main_thread == 0 || !is_pythons) return main_thread = 0;
  pythons_action = action;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
  return main_thread;
}

}  // namespace

Unlocked::Unlocked(RunControl* given)
    : control_(given), is_watched_(renew_handler() == PyThread_get_thread_ident() && running == nullptr) {
  if (is_watched_) {
    static RunControl own;
    if (control_ == nullptr) control_ = &own;
    running = options();
  }
  released_.emplace();
}

Unlocked::~Unlocked() {
  if (is_watched_) {
    running = nullptr;
    while (handlers_at_work > 0) std::this_thread::yield();
  }
  released_.reset();
  if (!is_watched_ || !was_interrupted) return;
  was_interrupted = false;
  if (!control_->is_terminated) api()->RunOptionsUnsetTerminate(options());
}

}  // namespace ortolan::python
