#include "core/chat/tool_calls.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"

namespace apr {
namespace {

constexpr std::string_view kFunctionOpen = "<function=";
constexpr std::string_view kFunctionClose = "</function>";
constexpr std::string_view kParameterOpen = "<parameter=";
constexpr std::string_view kParameterClose = "</parameter>";
constexpr std::string_view kBlanks = " \t\r\n";
constexpr size_t kNowhere = std::string_view::npos;

bool is_blank(char byte) { return kBlanks.find(byte) != kNowhere; }

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(std::min(text.size(), text.find_first_not_of(kBlanks)));
}

// Also drops the blank space around what is left.
std::string_view without_suffix(std::string_view text, std::string_view suffix) {
  text = trimmed(text);
  return text.ends_with(suffix) ? trimmed(text.substr(0, text.size() - suffix.size())) : text;
}

std::optional<Json> try_parse(std::string_view text) {
  try {
    return parse_json(text, "a tool call");
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Nothing unless the arguments are an object that can be read back when the client returns it.
std::optional<ToolCall> make_call(std::string_view name, const Json& arguments) {
  ToolCall call{.name = std::string(name), .arguments = dump_json(arguments)};
  return !name.empty() && arguments.is_object() && try_parse(call.arguments) ? std::optional(call) : std::nullopt;
}

void collect_types(const Json& schema, std::set<std::string, std::less<>>& types) {
  if (schema.is_string()) types.insert(schema.get<std::string>());
  if (schema.is_array()) {
    for (const Json& each : schema) collect_types(each, types);
  }
  for (const char* key : {"type", "anyOf", "oneOf"}) {
    if (schema.contains(key)) collect_types(schema[key], types);
  }
}

// XML has only text. It stays text if the schema allows that and no other type that it could be.
Json typed(std::string_view text, const std::set<std::string, std::less<>>& types) {
  const std::string_view word = trimmed(text);  // templates write values as Python does
  const auto value = try_parse(word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word);
  if (!value) return text;
  if (!types.contains("string")) return *value;
  const bool fits = types.contains(value->type_name()) || (value->is_number_integer() && types.contains("integer"));
  return fits && !value->is_string() ? *value : Json(text);
}

// Takes a value and its closing tag off `rest`. A closing tag that more text follows is part of the value.
std::string_view take_value(std::string_view& rest) {
  size_t end = rest.find(kParameterClose);
  for (; end != kNowhere; end = rest.find(kParameterClose, end + 1)) {
    const std::string_view next = trimmed(rest.substr(end + kParameterClose.size()));
    if (next.empty() || next.starts_with(kParameterOpen)) break;
  }
  const bool closed = end != kNowhere;
  if (!closed) end = std::min(rest.size(), rest.find(kParameterOpen));
  std::string_view value = rest.substr(0, end);
  rest = trimmed(rest.substr(end + (closed ? kParameterClose.size() : 0)));
  if (value.starts_with('\n')) value.remove_prefix(1);
  if (value.ends_with('\n')) value.remove_suffix(1);
  return value;
}

// Takes "<tag=NAME>" off `rest`, and returns the name.
std::optional<std::string_view> take_tag(std::string_view& rest, std::string_view opening) {
  const size_t end = rest.find('>');
  if (!rest.starts_with(opening) || end == kNowhere) return std::nullopt;
  const std::string_view name = rest.substr(opening.size(), end - opening.size());
  rest.remove_prefix(end + 1);
  return trimmed(name);
}

}  // namespace

ToolCallParser::ToolCallParser(const std::vector<std::string>& tools) {
  for (const std::string& tool : tools) {
    const JsonNode function = JsonNode::parse(tool, "a tool")["function"];
    auto& parameters = tools_[std::string(function["name"].text())];
    for (const auto& [name, schema] : function["parameters"]["properties"].members()) {
      collect_types(parse_json(schema.dump(), "a tool"), parameters[std::string(name)]);
    }
  }
}

ToolCallParser::Output ToolCallParser::push(std::string_view text, bool is_last) {
  Output out;
  for (const char byte : text) take(byte, out);
  if (!is_last) return out;
  if (state_ == State::xml_body && without_suffix(body_, kToolCallClose).ends_with(kFunctionClose)) {
    conclude(xml_call(), out);  // its last parameter was not closed
  } else if (!after_call_ || !kToolCallClose.starts_with(held_)) {
    conclude(std::nullopt, out);
  }
  return out;
}

void ToolCallParser::take(char byte, Output& out) {
  if (state_ == State::text) return take_text(byte, out);
  if (state_ == State::opened) return take_opened(byte, out);
  held_ += byte;
  state_ == State::json ? take_json(byte, out) : take_xml(byte, out);
}

void ToolCallParser::take_text(char byte, Output& out) {
  if (held_.empty() && is_blank(byte)) {
    blank_ += byte;
    return;
  }
  if (held_.empty() && byte == '{' && (!has_content_ || after_call_)) {
    state_ = State::json;
    return take(byte, out);
  }
  const std::string tag = held_ + byte;
  if (!kToolCallOpen.starts_with(tag) && !kFunctionOpen.starts_with(tag) &&
      !(after_call_ && kToolCallClose.starts_with(tag))) {
    const bool may_start_a_tag = !held_.empty();
    if (!may_start_a_tag) held_ = tag;
    conclude(std::nullopt, out);
    if (may_start_a_tag) take_text(byte, out);
    return;
  }
  held_ = tag;
  if (tag == kToolCallOpen) {
    state_ = State::opened;
    tagged_ = true;
  } else if (tag == kFunctionOpen) {
    state_ = State::xml_name;
    body_ = tag;
  } else if (tag == kToolCallClose) {
    blank_.clear();
    held_.clear();
  }
}

// After <tool_call>, until the style shows.
void ToolCallParser::take_opened(char byte, Output& out) {
  if (body_.empty() && byte == '{') {
    state_ = State::json;
    return take(byte, out);
  }
  held_ += byte;
  if (!body_.empty() || !is_blank(byte)) body_ += byte;
  if (body_ == kFunctionOpen) state_ = State::xml_name;
  if (kFunctionOpen.starts_with(body_)) return;
  const std::string other = body_;  // which may start another tag
  held_.resize(held_.size() - other.size());
  conclude(std::nullopt, out);
  for (const char again : other) take(again, out);
}

// The call ends where its brackets balance, so a tag inside a string is only text.
void ToolCallParser::take_json(char byte, Output& out) {
  const bool needs_escape = in_string_ && static_cast<unsigned char>(byte) < ' ';  // models write raw line ends
  body_ += needs_escape ? fmt::format("\\u{:04x}", static_cast<int>(byte)) : std::string(1, byte);
  if (in_string_) {
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
    return;
  }
  in_string_ = byte == '"';
  depth_ += (byte == '{') - (byte == '}');
  if (depth_ == 0) return conclude(json_call(), out);
  if (held_.ends_with(kToolCallClose)) conclude(std::nullopt, out);
}

void ToolCallParser::take_xml(char byte, Output& out) {
  body_ += byte;
  if (state_ == State::xml_name && byte == '\n') return conclude(std::nullopt, out);
  if (byte != '>') return;
  std::string_view rest = body_;
  const std::string_view name = *take_tag(rest, kFunctionOpen);
  if (state_ == State::xml_name) {
    state_ = State::xml_body;
    if (!tagged_ && !tools_.contains(name)) conclude(std::nullopt, out);
  } else if (rest.ends_with(kFunctionClose)) {
    rest = without_suffix(rest, kFunctionClose);
    if (!rest.starts_with(kParameterOpen) || rest.ends_with(kParameterClose)) conclude(xml_call(), out);
  }
}

// What is held is this call, or else content.
void ToolCallParser::conclude(std::optional<ToolCall> call, Output& out) {
  if (call) {
    out.calls.push_back(std::move(*call));
  } else {
    out.content += (after_call_ && !has_content_ ? "" : blank_) + held_;
    has_content_ = true;
  }
  after_call_ = call.has_value();
  state_ = State::text;
  blank_.clear();
  held_.clear();
  body_.clear();
  depth_ = 0;
  tagged_ = in_string_ = escaped_ = false;
}

std::optional<ToolCall> ToolCallParser::json_call() const {
  const std::optional<Json> call = try_parse(body_);
  if (!call || !call->contains("name") || !call->at("name").is_string()) return std::nullopt;
  const std::string name = call->at("name");
  const char* key = call->contains("arguments") ? "arguments" : "parameters";
  if (!tagged_ && (!tools_.contains(name) || !call->contains(key))) return std::nullopt;
  Json arguments = call->value(key, Json());
  if (arguments.is_null()) arguments = Json::object();
  if (arguments.is_string()) arguments = try_parse(arguments.get<std::string>()).value_or(Json());
  return make_call(name, arguments);
}

std::optional<ToolCall> ToolCallParser::xml_call() const {
  std::string_view rest = without_suffix(without_suffix(body_, kToolCallClose), kFunctionClose);
  const std::string_view name = *take_tag(rest, kFunctionOpen);
  const auto tool = tools_.find(name);
  Json arguments = Json::object();
  for (rest = trimmed(rest); !rest.empty();) {
    const std::optional<std::string_view> key = take_tag(rest, kParameterOpen);
    if (!key) return std::nullopt;
    const bool is_known = tool != tools_.end() && tool->second.contains(*key);
    arguments[std::string(*key)] = typed(take_value(rest), is_known ? tool->second.find(*key)->second : Types{});
  }
  return make_call(name, arguments);
}

}  // namespace apr
