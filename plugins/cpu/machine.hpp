// What this machine offers the process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "cpu/kernels/kernels.hpp"

namespace apr::cpu {

// The best that the processor runs, unless APR_CPU_KERNELS names a set. Throws APR_NO_DEVICE if it cannot run that.
const Kernels& choose_kernels();

std::string processor_name();

// Physical cores in the affinity mask, or the cgroup's quota if that is less. A second thread on a core gains nothing
// in kernels that fill its vector units or wait for memory.
uint32_t usable_cores(const std::filesystem::path& proc = "/proc",
                      const std::filesystem::path& cgroup_root = "/sys/fs/cgroup");

}  // namespace apr::cpu
