// Values as text, the way Python writes them.
#pragma once

#include <optional>

#include "core/jinja/value.hpp"

namespace apr::jinja {

// Appends str(value).
void print(const Value& value, Text& out);

// str(value), as a Value, which costs nothing for a string.
Value to_string(const Value& value);

// The arguments of json.dumps.
struct JsonStyle {
  bool ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text comma{", "};
  Text colon{": "};
};

Text to_json(const Value& value, const JsonStyle& style);

// Leaves markup as it is.
Value escape_html(const Value& value);

}  // namespace apr::jinja
