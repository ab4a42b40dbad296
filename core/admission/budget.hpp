// A plugin's plan, set against the memory that there is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/admission/host_memory.hpp"
#include "core/plugin/plugin.hpp"

namespace apr {

// One pool of memory.
struct Budget {
  std::string pool;  // for messages: a device's name, or "host memory"
  MemoryUse use;
  uint64_t reserve;  // left free for everything else; the only headroom there is
  uint64_t available;
  uint64_t total;

  uint64_t required() const { return use.total() + reserve; }
  bool fits() const { return required() <= available; }

  // "weights 1 MiB + KV 2 MiB + ... = 9 MiB, against 8 MiB free of 16 MiB"
  std::string sum() const;
};

// The pool that a device computes from, with nothing in it. The reserve is 1% of it, from 32 to 512 MiB.
Budget pool_of(const Device& device, const HostMemory& host);

// The device's own pool comes first. A discrete device is followed by the host's, if the plan uses that too.
// `reserve` replaces the default in the first.
std::vector<Budget> budgets_for(const Plan& plan, const Device& device, const HostMemory& host,
                                std::optional<uint64_t> reserve);

}  // namespace apr
