#include "base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace ortolan::engine {
namespace {

namespace fs = std::filesystem;

// "max", -1 and a missing file all mean that there is no limit.
void tighten(CgroupLimits& limits, const fs::path& folder, bool is_version_2, bool has_cpu, bool has_memory) {
  int64_t quota = 0;
  int64_t period = 0;
  int64_t bytes = 0;
  if (is_version_2) std::ifstream(folder / "cpu.max") >> quota >> period;
  if (has_cpu && std::ifstream(folder / "cpu.cfs_quota_us") >> quota)
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  if (is_version_2 || has_memory)
    std::ifstream(folder / (is_version_2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
  if (quota > 0 && period > 0)
    limits.cores = std::min(limits.cores, static_cast<double>(quota) / static_cast<double>(period));
  if (bytes > 0) limits.bytes = std::min<size_t>(limits.bytes, bytes);
}

}  // namespace

CgroupLimits cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path);) {
    const auto has = [list = "," + controllers + ","](const char* name) { return list.contains(name); };
    // A container often has its own group mounted at the top, whatever the path says.
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    tighten(limits, folder, controllers.empty(), has(",cpu,"), has(",memory,"));
    for (const fs::path& name : fs::path(path).relative_path())
      tighten(limits, folder /= name, controllers.empty(), has(",cpu,"), has(",memory,"));
  }
  return limits;
}

}  // namespace ortolan::engine
