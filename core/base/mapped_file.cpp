#include "core/base/mapped_file.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.hpp"

namespace apr {

// O_NONBLOCK keeps a named pipe from hanging the open.
MappedFile::MappedFile(std::filesystem::path path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (file_.get() < 0 || fstat(file_.get(), &status) != 0) fail_file("open", path_.string());
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::invalid_input, "'{}' is not a regular file; give the path of a file on disk.", path_.string());
  }
  if (status.st_size == 0) return;
  const void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file_.get(), 0);
  if (start == MAP_FAILED) fail_file("map", path_.string());
  bytes_ = {static_cast<const std::byte*>(start), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::read(uint64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(file_.get(), destination.data(), destination.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_file("read", path_.string());
    if (count == 0) fail(ErrorKind::io, "'{}' shrank while it was being read; try again.", path_.string());
    offset += count;
    destination = destination.subspan(count);
  }
}

void MappedFile::release(uint64_t offset, uint64_t size) const {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  const uint64_t first = (offset + page - 1) / page * page;
  const uint64_t last = (offset + size) / page * page;
  if (first < last) madvise(const_cast<std::byte*>(bytes_.data()) + first, last - first, MADV_DONTNEED);
}

}  // namespace apr
