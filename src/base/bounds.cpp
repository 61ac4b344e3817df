#include "base/bounds.h"

#include "base/error.h"

namespace ortolan::engine {

Memory MemoryBudget::charge(size_t bytes, FunctionRef<Memory()> make) {
  struct Loan {
    ~Loan() { budget->used_ -= bytes; }

    std::shared_ptr<MemoryBudget> budget;
    size_t bytes = 0;
    Memory memory;
  };
  const auto loan = std::make_shared<Loan>();
  loan->budget = shared_from_this();
  size_t used = used_;
  do {
    check(bytes <= limit_ - used, ErrorCode::Failed,
          "out of memory: {} more bytes are needed, but {} are in use and the session's limit is {}", bytes, used,
          limit_);
  } while (!used_.compare_exchange_weak(used, used + bytes));
  loan->bytes = bytes;
  loan->memory = make();
  return {loan, loan->memory.get()};
}

void Bounds::fail_if_over() const {
  check(stop == nullptr || !stop->load(std::memory_order_relaxed), ErrorCode::Failed,
        "the run was stopped, because its terminate flag is set");
  check(!deadline || Clock::now() < *deadline, ErrorCode::Failed,
        "the run was stopped, because it has passed its time limit");
}

}  // namespace ortolan::engine
