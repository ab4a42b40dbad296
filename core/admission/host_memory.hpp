#pragma once

#include <cstdint>
#include <filesystem>

namespace apr {

// The memory that this process may use, within the limits of its cgroups. Swap does not count; clean file pages,
// which the kernel can drop, count as available.
struct HostMemory {
  uint64_t total;
  uint64_t available;

  static HostMemory read(const std::filesystem::path& proc = "/proc",
                         const std::filesystem::path& cgroup_root = "/sys/fs/cgroup");
};

}  // namespace apr
