#include "base/fork.h"

#include <pthread.h>

#include <mutex>

#include "base/lasting.h"

namespace ortolan::engine {
namespace {

struct Repairs {
  Repairs() {
    pthread_atfork([] { lasting<Repairs>().mutex.lock(); }, [] { lasting<Repairs>().mutex.unlock(); },
                   [] {
                     for (const auto& repair : lasting<Repairs>().all) repair();
                     lasting<Repairs>().mutex.unlock();
                   });
  }

  std::mutex mutex;
  std::list<std::function<void()>> all;
};

}  // namespace

AfterFork::AfterFork(std::function<void()> repair) {
  auto& repairs = lasting<Repairs>();
  const std::scoped_lock lock(repairs.mutex);
  place_ = repairs.all.insert(repairs.all.end(), std::move(repair));
}

AfterFork::~AfterFork() {
  const std::scoped_lock lock(lasting<Repairs>().mutex);
  lasting<Repairs>().all.erase(place_);
}

}  // namespace ortolan::engine
