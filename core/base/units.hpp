// Byte counts as people read and write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace apr {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;

// "512 B", "1.5 KiB", "17.3 GiB".
std::string format_bytes(uint64_t bytes);

// "4096", "512M", "1.5 GiB". K, M, G and T, alone or with "iB", are powers of 1024; with "B", powers of 1000.
std::optional<uint64_t> parse_bytes(std::string_view text);

}  // namespace apr
