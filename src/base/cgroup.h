#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace ortolan::engine {

// What a container allows: the least that the process's control group, or any above it, sets. Versions 1 and 2 are
// read.
struct CgroupLimits {
  double cores = std::numeric_limits<double>::infinity();
  size_t bytes = SIZE_MAX;
};

CgroupLimits cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace ortolan::engine
