#pragma once

#include <cstdint>

#include <apr/sdk/arena.hpp>

namespace apr::cpu {

// Zeroed memory, in huge pages where the system allows: streaming weights through small pages is held up by the TLB.
class Pages {
 public:
  explicit Pages(uint64_t bytes);  // throws APR_OUT_OF_MEMORY
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  sdk::Arena arena() const { return sdk::Arena(start_); }
  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_;
  void* mapping_;
  uint64_t start_;
};

}  // namespace apr::cpu
