#include "base/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <map>

namespace ortolan::engine {
namespace {

CgroupLimits limits_with(const std::string& groups, std::map<std::string, std::string> files) {
  const std::filesystem::path root = testing::TempDir() + "ortolan_cgroup_" + std::to_string(getpid());
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const auto path = (root / "sys/fs/cgroup" / name).lexically_normal();
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const CgroupLimits limits = cgroup_limits(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(Cgroup, TheTightestGroupAboveTheProcessCounts) {
  const auto [cores, bytes] = limits_with("0::/pod/own:1", {{"pod/cpu.max", "150000 100000"},
                                                            {"pod/own:1/cpu.max", "400000 100000"},
                                                            {"pod/memory.max", "max"},
                                                            {"pod/own:1/memory.max", "4096"},
                                                            {"other/cpu.max", "1 100000"}});
  EXPECT_EQ(cores, 1.5);
  EXPECT_EQ(bytes, 4096U);
}

TEST(Cgroup, Version1WithTheOwnGroupMountedAtTheTop) {
  const auto [cores, bytes] = limits_with("5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n0::/",
                                          {{"cpu,cpuacct/cpu.cfs_quota_us", "300000"},
                                           {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                           {"memory/memory.limit_in_bytes", "8192"}});
  EXPECT_EQ(cores, 3);
  EXPECT_EQ(bytes, 8192U);
}

TEST(Cgroup, WithoutLimits) {
  for (const char* groups : {"", "0::/", "1:cpu:/"}) {
    const auto [cores, bytes] = limits_with(
        groups, {{"cpu.max", "max 100000"}, {"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}});
    EXPECT_TRUE(std::isinf(cores));
    EXPECT_EQ(bytes, SIZE_MAX);
  }
}

}  // namespace
}  // namespace ortolan::engine
