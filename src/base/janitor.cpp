#include "base/janitor.h"

#include <pthread.h>

#include <mutex>
#include <thread>

#include "base/lasting.h"

namespace ortolan::engine {

struct Janitor {
  Janitor() {
    pthread_atfork([] { lasting<Janitor>().mutex.lock(); }, [] { lasting<Janitor>().mutex.unlock(); },
                   [] {
                     auto& janitor = lasting<Janitor>();
                     janitor.is_at_work = false;
                     for (Chore* chore : janitor.chores) chore->is_due_ = false;
                     janitor.mutex.unlock();
                   });
  }

  // Returns whether any chore is still due.
  bool make_round() {
    const std::scoped_lock lock(mutex);
    is_at_work = false;
    for (Chore* chore : chores) {
      if (chore->is_due_.exchange(false) && chore->tidy_()) is_at_work = chore->is_due_ = true;
    }
    return is_at_work;
  }

  void work() {
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(kIdleTime) / 4);
    } while (make_round());
  }

  std::mutex mutex;
  std::list<Chore*> chores;
  bool is_at_work = false;
};

Chore::Chore(std::function<bool()> tidy) : tidy_(std::move(tidy)) {
  auto& janitor = lasting<Janitor>();
  const std::scoped_lock lock(janitor.mutex);
  place_ = janitor.chores.insert(janitor.chores.end(), this);
}

Chore::~Chore() {
  const std::scoped_lock lock(lasting<Janitor>().mutex);
  lasting<Janitor>().chores.erase(place_);
}

void Chore::make_due() noexcept {
  if (is_due_.exchange(true)) return;
  auto& janitor = lasting<Janitor>();
  const std::scoped_lock lock(janitor.mutex);
  if (janitor.is_at_work) return;
  try {
    // Nothing waits for it: the library is never unloaded.
    std::thread(&Janitor::work, &janitor).detach();
    janitor.is_at_work = true;
  } catch (const std::exception&) {
    is_due_ = false;
  }
}

}  // namespace ortolan::engine
