#include "cpu/machine.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <thread>
#include <vector>

#include <sched.h>
#include <sys/auxv.h>

#include <apr/cgroup.hpp>
#include <apr/sdk/failure.hpp>

namespace apr::cpu {
namespace {

uint32_t cores_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return std::max(1U, std::thread::hardware_concurrency());
  std::set<std::string> cores;  // each by the list of its hardware threads
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream("/sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return cores.size();
}

}  // namespace

const Kernels& choose_kernels() {
  std::vector<std::pair<std::string, const Kernels*>> supported;  // best first
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA has F16C, and every one with VNNI has AVX-512's BW, DQ and VL.
  if (__builtin_cpu_supports("avx512vnni")) supported.emplace_back("avx512", &avx512::kKernels);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) supported.emplace_back("avx2", &avx2::kKernels);
#elif defined(__aarch64__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) supported.emplace_back("neon", &neon::kKernels);
#endif
  supported.emplace_back("portable", &portable::kKernels);

  const char* wanted = std::getenv("APR_CPU_KERNELS");
  for (const auto& [name, kernels] : supported) {
    if (!wanted || !*wanted || name == wanted) return *kernels;
  }
  sdk::fail(APR_NO_DEVICE, "APR_CPU_KERNELS asks for '", wanted,
            "' kernels, which this processor does not have; unset it.");
}

std::string processor_name() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

uint32_t usable_cores(const std::filesystem::path& proc, const std::filesystem::path& cgroup_root) {
  int64_t cores = cores_in_affinity_mask();
  for (const std::filesystem::path& folder : cgroup_folders("cpu", proc, cgroup_root)) {
    int64_t quota = 0;  // microseconds in each period; "max" or -1 for no limit
    int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    // Rounded down: a thread that is throttled halfway through a step holds up all the others.
    if (quota > 0 && period > 0) cores = std::min(cores, std::max<int64_t>(1, quota / period));
  }
  return static_cast<uint32_t>(cores);
}

}  // namespace apr::cpu
