#include "base/thread.h"

#include <sched.h>

#include <charconv>
#include <memory>
#include <thread>

#include "base/error.h"

namespace ortolan::engine {

struct Thread::Standard : std::jthread {
  using jthread::jthread;
};

Thread::Thread(const ThreadFactory& factory, std::function<void()> body) : factory_(factory) {
  if (!factory.start) {
    standard_ = std::make_unique<Standard>(std::move(body));
    return;
  }
  check(factory.join != nullptr, "a function that creates threads needs one that joins them");
  using Body = std::function<void()>;
  auto* owned = new Body(std::move(body));
  handle_ = factory.start([](void* argument) { (*std::unique_ptr<Body>(static_cast<Body*>(argument)))(); }, owned);
  if (handle_ != nullptr) return;
  delete owned;
  fail(ErrorCode::Failed, "the application's function could not create a thread");
}

Thread::~Thread() {
  if (handle_ != nullptr) factory_.join(handle_);
}

void Thread::detach() {
  if (standard_) standard_->detach();
  handle_ = nullptr;
}

std::vector<Affinity> parse_affinities(std::string_view text) {
  const char* next = text.data();
  const char* const end = next + text.size();
  const auto expect = [&](bool holds) {
    check(holds, "the affinities {} must read like '1,2;3-8', with processors from 1 to {}", quote(text), CPU_SETSIZE);
  };
  const auto take = [&](char separator) { return next != end && *next == separator && ++next; };
  const auto number = [&](int least) {
    int value = 0;
    next = std::from_chars(next, end, value).ptr;
    expect(value >= least && value <= CPU_SETSIZE);
    return value;
  };
  std::vector<Affinity> threads;
  do {
    threads.emplace_back();
    do {
      const int first = number(1);
      const int last = take('-') ? number(first) : first;
      for (int processor = first; processor <= last; ++processor) threads.back().push_back(processor - 1);
    } while (take(','));
  } while (take(';'));
  expect(next == end);
  return threads;
}

void pin_this_thread(const Affinity& processors) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace ortolan::engine
