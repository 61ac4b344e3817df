#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace ortolan::engine {

// An application's own way to make threads. Without `start`, they are the standard library's.
struct ThreadFactory {
  // Gives a handle, or null if it has started nothing.
  std::function<const void*(void (*body)(void*), void* argument)> start = {};
  std::function<void(const void* handle)> join = {};
};

// Joins when it is destroyed. Its factory must outlive it.
class Thread {
 public:
  Thread(const ThreadFactory& factory, std::function<void()> body);
  ~Thread();
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  // For a thread that is about to destroy its own object.
  void detach();

 private:
  struct Standard;  // keeps <thread>, which is slow to compile, out of every operator's file

  const ThreadFactory& factory_;
  const void* handle_ = nullptr;
  std::unique_ptr<Standard> standard_;
};

// Processors, counted from 0.
using Affinity = std::vector<int>;

// Reads one affinity for each thread from text such as "1,2;3-8", which counts from 1.
std::vector<Affinity> parse_affinities(std::string_view text);

// Does nothing if the process may use none of those processors.
void pin_this_thread(const Affinity& processors);

}  // namespace ortolan::engine
