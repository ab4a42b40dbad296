// The record of an agent's run: a line of JSON per event, written as it happens.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/base/files.hpp"
#include "core/base/json_node.hpp"
#include "core/base/stopwatch.hpp"

namespace apr::agent {

class Trace {
 public:
  // With no file it records nothing. It replaces an earlier trace, and throws rather than replace any other file.
  explicit Trace(const std::optional<std::filesystem::path>& path);

  // `fields` is an object.
  void record(std::string_view event, const Json& fields);

 private:
  std::string name_;
  Descriptor file_;
  Stopwatch watch_;
};

// Throws invalid_input unless the file is a trace in the version that this apr writes.
std::vector<JsonNode> read_trace(const std::filesystem::path& path);

}  // namespace apr::agent
