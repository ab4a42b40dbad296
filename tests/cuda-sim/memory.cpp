#include "tests/cuda-sim/memory.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda-sim/failure.hpp"

namespace apr::sim {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGuardBytes = 64 * kMiB;
constexpr size_t kPoisonFileBytes = 8 * kMiB;
constexpr size_t kAlignment = 256;  // what cuMemAlloc promises
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kUnbacked = MAP_PRIVATE | MAP_NORESERVE;

size_t round_up(size_t value, size_t multiple) { return (value + multiple - 1) / multiple * multiple; }

struct Pages {
  std::byte* begin;
  std::byte* end;

  size_t bytes() const { return end - begin; }
};

// The pages that a range touches.
Pages pages_of(const std::byte* address, size_t bytes) {
  const size_t page = getpagesize();
  const auto first = reinterpret_cast<uintptr_t>(address);
  return {reinterpret_cast<std::byte*>(first / page * page),
          reinterpret_cast<std::byte*>(round_up(first + bytes, page))};
}

std::byte* map(void* at, size_t bytes, int protection, int flags, int file = -1) {
  void* address = mmap(at, bytes, protection, flags | (at ? MAP_FIXED : 0) | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
  require(address != MAP_FAILED, CUDA_ERROR_OPERATING_SYSTEM, "the host refused a mapping");
  return static_cast<std::byte*>(address);
}

std::byte* reserve_between_guards(size_t bytes) {
  return map(nullptr, bytes + 2 * kGuardBytes, PROT_NONE, kUnbacked) + kGuardBytes;
}

// Fresh memory is this file, mapped copy-on-write over and over.
int poison_file() {
  static const int file = [] {
    const int created = memfd_create("poison", MFD_CLOEXEC);
    const std::vector<uint8_t> poison(kPoisonFileBytes, kPoison);
    require(write(created, poison.data(), poison.size()) == static_cast<ssize_t>(poison.size()),
            CUDA_ERROR_OPERATING_SYSTEM, "the host refused a memory file");
    return created;
  }();
  return file;
}

bool all_equal(const std::byte* begin, const std::byte* end, int value) {
  return begin == end || (*begin == std::byte(value) && std::memcmp(begin, begin + 1, end - begin - 1) == 0);
}

// Whole pages are replaced rather than written, which leaves them unbacked.
void write_zeros(std::byte* to, size_t bytes) {
  const Pages inner = {pages_of(to, 0).end, pages_of(to + bytes, 0).begin};
  if (inner.begin >= inner.end) {
    std::memset(to, 0, bytes);
    return;
  }
  std::memset(to, 0, inner.begin - to);
  map(inner.begin, inner.bytes(), kReadWrite, kUnbacked);
  std::memset(inner.end, 0, to + bytes - inner.end);
}

void unmap(std::byte* address, size_t bytes) {
  const Pages pages = pages_of(address, bytes);
  munmap(pages.begin - kGuardBytes, pages.bytes() + 2 * kGuardBytes);
}

}  // namespace

std::byte* map_guarded(size_t bytes) {
  const size_t padded = round_up(bytes, getpagesize());
  return map(reserve_between_guards(padded), padded, kReadWrite, kUnbacked) + (padded - bytes);
}

DeviceMemory::~DeviceMemory() {
  for (const auto& [address, bytes] : sizes_) unmap(address, bytes);
}

size_t DeviceMemory::footprint(size_t bytes) { return round_up(bytes, 2 * kMiB); }

size_t DeviceMemory::footprint() const {
  size_t total = 0;
  for (const auto& [address, bytes] : sizes_) total += footprint(bytes);
  return total;
}

std::byte* DeviceMemory::allocate(size_t bytes) {
  const size_t padded = round_up(bytes, getpagesize());
  std::byte* first = reserve_between_guards(padded);
  for (size_t offset = 0; offset < padded; offset += kPoisonFileBytes) {
    map(first + offset, std::min(kPoisonFileBytes, padded - offset), PROT_NONE, kUnbacked, poison_file());
  }
  std::byte* address = first + padded - round_up(bytes, kAlignment);  // as near the upper guard as it can be
  sizes_[address] = bytes;
  return address;
}

size_t DeviceMemory::free(std::byte* address) {
  const auto allocation = sizes_.extract(address);
  require(!allocation.empty(), CUDA_ERROR_INVALID_VALUE, "the address is not that of a live allocation");
  unmap(address, allocation.mapped());
  return allocation.mapped();
}

bool DeviceMemory::holds(const std::byte* address, size_t bytes) const {
  auto found = sizes_.upper_bound(address);
  if (found == sizes_.begin()) return false;
  --found;
  return address + bytes <= found->first + found->second;
}

void DeviceMemory::check_range(const std::byte* address, size_t bytes) const {
  require(holds(address, bytes), CUDA_ERROR_INVALID_VALUE, "the range is not within one device allocation");
}

void DeviceMemory::protect(const std::byte* address, size_t bytes, int protection) const {
  if (is_open_ || !holds(address, bytes)) return;
  const Pages pages = pages_of(address, bytes);
  mprotect(pages.begin, pages.bytes(), protection);
}

void DeviceMemory::copy(std::byte* to, const std::byte* from, size_t bytes) {
  protect(to, bytes, kReadWrite);
  protect(from, bytes, kReadWrite);
  if (holds(to, bytes) && all_equal(from, from + bytes, 0)) {
    write_zeros(to, bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
  protect(to, bytes, PROT_NONE);
  protect(from, bytes, PROT_NONE);
}

void DeviceMemory::fill(std::byte* to, int value, size_t bytes) {
  protect(to, bytes, kReadWrite);
  if (value == 0) {
    write_zeros(to, bytes);
  } else {
    std::memset(to, value, bytes);
  }
  protect(to, bytes, PROT_NONE);
}

void DeviceMemory::open() {
  for (const auto& [address, bytes] : sizes_) protect(address, bytes, kReadWrite);
  is_open_ = true;
}

void DeviceMemory::close() {
  if (!is_open_) return;
  is_open_ = false;
  bool intact = true;
  for (const auto& [address, bytes] : sizes_) {
    const Pages pages = pages_of(address, bytes);
    intact = intact && all_equal(pages.begin, address, kPoison) && all_equal(address + bytes, pages.end, kPoison);
    protect(address, bytes, PROT_NONE);
  }
  require(intact, CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel wrote out of bounds, next to an allocation");
}

}  // namespace apr::sim
