#include "core/base/json.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/files.hpp"

namespace apr {
namespace {

// The parser takes any depth, but copying and printing a document recurse.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == ']' || c == '}')) --depth;
    if (!in_string && (c == '[' || c == '{') && ++depth > kMaxJsonDepth) return true;
  }
  return false;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  if (nests_too_deeply(text)) {
    fail(ErrorKind::invalid_input, "{} nests more than {} levels deep, which is the limit.", origin, kMaxJsonDepth);
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    constexpr size_t kMaxDetail = 240;  // the library quotes the offending token, however long
    std::string_view detail = error.what();
    detail.remove_prefix(detail.find("] ") + 2);  // its own "[json.exception.parse_error.101] "
    fail(ErrorKind::invalid_input, "{} is not valid JSON: {}.", origin, detail.substr(0, kMaxDetail));
  }
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_text_file(path), "'" + path.string() + "'");
}

std::string dump_json(const Json& document, int indent) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace apr
