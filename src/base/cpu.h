#pragma once

#include <cstdint>

namespace ortolan::engine {

bool cpu_has_avx2();
bool cpu_has_avx_vnni();
bool cpu_has_avx512();
bool cpu_has_avx512_vnni();
// On AArch64.
bool cpu_has_dot_products();

struct CpuVendor {
  const char* name;
  uint32_t pci_id;
};

CpuVendor cpu_vendor();

// The cores that this process may run on, counting hardware threads that share a core as one.
int usable_cores();

// The size of one core's second-level cache.
int64_t core_cache_bytes();

// Tells the core that this thread is only waiting.
void cpu_relax();

// Sets this thread's floating-point mode, and gives back the earlier mode and exception flags on leaving the scope.
class FloatMode {
 public:
  enum Denormals { kKeep, kFlush };

  explicit FloatMode(Denormals denormals);
  ~FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace ortolan::engine
