#include "tools/agent/trace.hpp"

#include <sstream>

#include <fcntl.h>
#include <nlohmann/json.hpp>

#include "core/base/error.hpp"

namespace apr::agent {
namespace {

constexpr std::string_view kFormat = "apr-trace";
constexpr uint64_t kVersion = 1;

bool holds_something_else(const std::filesystem::path& path) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown) || std::filesystem::is_empty(path, unknown)) return false;
  try {
    const std::string text = read_text_file(path);
    return JsonNode::parse(text.substr(0, text.find('\n')), path.string())["format"].text_or("") != kFormat;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

Trace::Trace(const std::optional<std::filesystem::path>& path) {
  if (!path) return;
  name_ = path->string();
  if (holds_something_else(*path)) fail(ErrorKind::io, "'{}' exists and is not a trace; choose another name.", name_);
  file_ = Descriptor(open(path->c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file_.get() < 0) fail_file("create", name_);
  record("start", {{"format", kFormat}, {"version", kVersion}});
}

void Trace::record(std::string_view event, const Json& fields) {
  if (file_.get() < 0) return;
  Json line = {{"event", event}, {"at_ms", watch_.milliseconds()}};
  line.update(fields);
  write_all(file_.get(), dump_json(line) + "\n", name_);
}

std::vector<JsonNode> read_trace(const std::filesystem::path& path) {
  std::vector<JsonNode> events;
  std::istringstream lines(read_text_file(path));
  for (std::string line; std::getline(lines, line);) {
    events.push_back(JsonNode::parse(line, fmt::format("event {} of '{}'", events.size() + 1, path.string())));
  }
  if (events.empty() || events[0]["format"].text_or("") != kFormat || events[0]["version"].whole() != kVersion) {
    fail(ErrorKind::invalid_input, "'{}' is not a trace of version {}; write one with 'apr code --emit-trace'.",
         path.string(), kVersion);
  }
  return events;
}

}  // namespace apr::agent
