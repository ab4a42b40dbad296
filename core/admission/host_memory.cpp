#include "core/admission/host_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <optional>
#include <string>

#include <apr/cgroup.hpp>

#include "core/base/error.hpp"

namespace apr {
namespace {

// The names of a cgroup's files and statistics.
struct CgroupNames {
  const char* limit;
  const char* usage;
  std::string prefix;
  const char* dirty;
};

// Nothing for a missing file, or for "max".
std::optional<uint64_t> read_number(const std::filesystem::path& path) {
  uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

// Lines that start with a name and a number.
std::map<std::string, uint64_t> read_table(const std::filesystem::path& path) {
  std::map<std::string, uint64_t> table;
  std::ifstream file(path);
  for (std::string name; file >> name >> table[name];) file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  return table;
}

uint64_t minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

void apply_limit(const std::filesystem::path& folder, const CgroupNames& names, HostMemory& memory) {
  const std::optional<uint64_t> limit = read_number(folder / names.limit);
  if (!limit) return;
  auto stats = read_table(folder / "memory.stat");
  const uint64_t file_pages = stats[names.prefix + "active_file"] + stats[names.prefix + "inactive_file"];
  const uint64_t held = minus(read_number(folder / names.usage).value_or(0), minus(file_pages, stats[names.dirty]));
  memory.total = std::min(memory.total, *limit);
  memory.available = std::min(memory.available, minus(*limit, held));
}

}  // namespace

HostMemory HostMemory::read(const std::filesystem::path& proc, const std::filesystem::path& cgroup_root) {
  auto kibibytes = read_table(proc / "meminfo");
  HostMemory memory{.total = kibibytes["MemTotal:"] << 10, .available = kibibytes["MemAvailable:"] << 10};
  if (memory.total == 0) {
    fail(ErrorKind::io, "cannot read the size of memory from '{}'; mount /proc.", (proc / "meminfo").string());
  }
  for (const std::filesystem::path& folder : cgroup_folders("memory", proc, cgroup_root)) {
    apply_limit(folder, {"memory.max", "memory.current", "", "file_dirty"}, memory);
    apply_limit(folder, {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_", "total_dirty"}, memory);
  }
  return memory;
}

}  // namespace apr
