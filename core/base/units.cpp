#include "core/base/units.hpp"

#include <cctype>
#include <charconv>
#include <cmath>

#include <fmt/core.h>

namespace apr {

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::string_view kPrefixes = "KMGTPE";
  size_t prefix = 0;
  double amount = static_cast<double>(bytes) / 1024;
  for (; amount >= 1024; ++prefix) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, kPrefixes[prefix]);
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  double amount = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
  if (parsed.ec != std::errc{} || !(amount >= 0)) return std::nullopt;

  std::string unit;
  for (const char c : text.substr(parsed.ptr - text.data())) {
    if (c != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  if (!unit.empty() && unit != "b") {
    const size_t prefix = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    if (prefix == std::string_view::npos || (!rest.empty() && rest != "ib" && rest != "b")) return std::nullopt;
    amount *= std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(prefix + 1));
  }
  if (amount >= 0x1p62) return std::nullopt;
  return static_cast<uint64_t>(std::llround(amount));
}

}  // namespace apr
