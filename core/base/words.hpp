#pragma once

#include <cctype>
#include <cstdint>
#include <string_view>

namespace apr {

// Whether `word` stands in the text with no letter or digit on either side.
inline bool has_word(std::string_view text, std::string_view word) {
  const auto is_apart = [&](size_t at) { return at >= text.size() || !std::isalnum(static_cast<uint8_t>(text[at])); };
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (is_apart(at - 1) && is_apart(at + word.size())) return true;
  }
  return false;
}

}  // namespace apr
