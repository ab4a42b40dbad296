// Device memory: poisoned when fresh, fenced by guard pages, and closed to the host except while the device works.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace apr::sim {

constexpr int kPoison = 0xff;  // NaN as a float or a half, -1 as an integer

// Zeroed memory between two inaccessible ranges. It is never unmapped.
std::byte* map_guarded(size_t bytes);

// Takes real memory only for the pages that are written with something other than zeros, so a card of any size fits.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  ~DeviceMemory();

  // What an allocation takes from the card, which hands out whole 2 MiB pages.
  static size_t footprint(size_t bytes);
  size_t footprint() const;
  size_t allocation_count() const { return sizes_.size(); }

  std::byte* allocate(size_t bytes);
  size_t free(std::byte* address);  // returns the allocation's size

  // Throws unless the range lies within one allocation.
  void check_range(const std::byte* address, size_t bytes) const;

  // Either side may be host memory.
  void copy(std::byte* to, const std::byte* from, size_t bytes);
  void fill(std::byte* to, int value, size_t bytes);

  // Kernels run between these two. close() throws if one wrote just outside an allocation, short of its guards.
  void open();
  void close();

 private:
  bool holds(const std::byte* address, size_t bytes) const;
  void protect(const std::byte* address, size_t bytes, int protection) const;

  std::map<std::byte*, size_t, std::less<>> sizes_;
  bool is_open_ = false;
};

}  // namespace apr::sim
