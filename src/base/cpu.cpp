#include "base/cpu.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <set>
#include <string>

#include "base/cgroup.h"
#include "base/limits.h"
#include "base/text.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#else
#include <sys/auxv.h>
#endif

namespace ortolan::engine {

#ifdef __x86_64__

bool cpu_has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
}

bool cpu_has_avx512() {
  return cpu_has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}

bool cpu_has_avx_vnni() {
  constexpr unsigned kAvxVnni = 1 << 4;
  unsigned features[4] = {};
  return cpu_has_avx2() && __get_cpuid_count(7, 1, features, features + 1, features + 2, features + 3) &&
         (features[0] & kAvxVnni) != 0;
}

bool cpu_has_avx512_vnni() { return cpu_has_avx512() && __builtin_cpu_supports("avx512vnni"); }

void cpu_relax() { _mm_pause(); }

FloatMode::FloatMode(Denormals denormals) : saved_(_mm_getcsr()) {
  constexpr unsigned kFlags = 0x3f;
  constexpr unsigned kNearestWithoutTraps = 0x1f80;
  constexpr unsigned kFlushInputsAndResults = 0x8040;
  const unsigned mode = kNearestWithoutTraps | (denormals == kFlush ? kFlushInputsAndResults : 0) | (saved_ & kFlags);
  if (mode != saved_) _mm_setcsr(mode);
}

FloatMode::~FloatMode() {
  if (_mm_getcsr() != saved_) _mm_setcsr(static_cast<unsigned>(saved_));
}

#elif defined(__aarch64__)

bool cpu_has_dot_products() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

bool cpu_has_avx2() { return false; }
bool cpu_has_avx512() { return false; }
void cpu_relax() { asm volatile("isb"); }

FloatMode::FloatMode(Denormals denormals) {
  uint64_t control = 0;
  uint64_t flags = 0;
  asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(flags));
  saved_ = control << 32 | flags;
  const uint64_t mode = denormals == kFlush ? uint64_t{1} << 24 : 0;
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

FloatMode::~FloatMode() {
  asm volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(saved_ >> 32), "r"(saved_ & 0xffffffff) : "memory");
}

#else
#error "Ortolan runs on x86-64 and AArch64"
#endif

CpuVendor cpu_vendor() {
#if defined(__x86_64__)
  if (__builtin_cpu_is("amd")) return {"AMD", 0x1022};
  if (__builtin_cpu_is("intel")) return {"Intel", 0x8086};
#endif
  return {"unknown", 0};
}

std::vector<int> allowed_processors() {
  std::array<cpu_set_t, 8> mask = {};  // the most that Linux can be built for
  sched_getaffinity(0, sizeof mask, mask.data());
  std::vector<int> processors;
  for (int cpu = 0; cpu < std::ssize(mask) * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) processors.push_back(cpu);
  }
  return processors;
}

int usable_cores() {
  std::set<std::string> cores;
  for (const int cpu : allowed_processors()) {
    std::string siblings = to_text(cpu);
    std::ifstream(format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  const double usable = std::min(static_cast<double>(cores.size()), std::round(cgroup_limits().cores));
  return std::clamp(static_cast<int>(usable), 1, limits::kThreads);
}

int64_t core_cache_bytes() {
  // Some systems report nothing, and some a cache that many cores share.
  static const int64_t bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  return bytes;
}

}  // namespace ortolan::engine
