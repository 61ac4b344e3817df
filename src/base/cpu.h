#pragma once

#include <cstdint>
#include <vector>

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

// The processors in this thread's affinity mask.
std::vector<int> allowed_processors();

// The cores among those, counting hardware threads that share one once, but no more than a container's quota pays for.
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
