#include "core/chat/messages.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"

namespace apr {
namespace {

// A value in a document, with its path for messages. A missing value reads as null.
class Field {
 public:
  Field(const Json& value, std::string_view origin, std::string path)
      : value_(value), origin_(origin), path_(std::move(path)) {}

  const Json& value() const { return value_; }

  void expect(bool holds, std::string_view wanted) const {
    if (!holds) fail(ErrorKind::invalid_input, "in {}, '{}' must be {}.", origin_, path_, wanted);
  }

  Field operator[](const char* key) const {
    static const Json kMissing;
    expect(value_.is_object(), "an object");
    const auto found = value_.find(key);
    return {found == value_.end() ? kMissing : *found, origin_, path_ + "." + key};
  }

  std::vector<Field> elements() const {
    expect(value_.is_array(), "an array");
    std::vector<Field> all;
    for (const Json& element : value_) all.emplace_back(element, origin_, fmt::format("{}[{}]", path_, all.size()));
    return all;
  }

  std::string string() const {
    expect(value_.is_string(), "a string");
    return value_.get<std::string>();
  }

  std::string string_or_empty() const { return value_.is_null() ? "" : string(); }

 private:
  const Json& value_;
  std::string_view origin_;
  std::string path_;
};

std::string read_content(const Field& content) {
  if (!content.value().is_array()) return content.string_or_empty();
  std::string text;
  for (const Field& part : content.elements()) {
    part["type"].expect(part["type"].value() == "text", "\"text\", the only kind of content that apr reads");
    text += part["text"].string();
  }
  return text;
}

ToolCall read_tool_call(const Field& call) {
  const Field function = call["function"];
  const Field arguments = function["arguments"];
  const Json& given = arguments.value();
  arguments.expect(given.is_object() || given.is_string(), "an object, or a string that holds one");
  return {.id = call["id"].string_or_empty(),
          .name = function["name"].string(),
          .arguments = given.is_string() ? arguments.string() : dump_json(given)};
}

ChatMessage read_message(const Field& field) {
  ChatMessage message{.role = field["role"].string(),
                      .content = read_content(field["content"]),
                      .reasoning = field["reasoning_content"].string_or_empty(),
                      .tool_call_id = field["tool_call_id"].string_or_empty(),
                      .name = field["name"].string_or_empty()};
  if (message.role == "developer") message.role = "system";
  field["role"].expect(is_known_role(message.role), R"("system", "user", "assistant" or "tool")");
  if (!field["tool_calls"].value().is_null()) {
    for (const Field& call : field["tool_calls"].elements()) message.tool_calls.push_back(read_tool_call(call));
  }
  return message;
}

Json to_json(const ToolCall& call) {
  const std::string origin = fmt::format("the 'arguments' of the call to '{}'", call.name);
  const Json arguments = call.arguments.empty() ? Json::object() : parse_json(call.arguments, origin);
  if (!arguments.is_object()) fail(ErrorKind::invalid_input, "{} must be a JSON object.", origin);
  Json json = Json::object();
  if (!call.id.empty()) json["id"] = call.id;
  json["type"] = "function";
  json["function"] = {{"name", call.name}, {"arguments", arguments}};
  return json;
}

}  // namespace

bool is_known_role(std::string_view role) {
  return role == "system" || role == "user" || role == "assistant" || role == "tool";
}

Json to_json(const ChatMessage& message) {
  Json json = {{"role", message.role}, {"content", message.content}};
  if (!message.reasoning.empty()) json["reasoning_content"] = message.reasoning;
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(to_json(call));
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  if (!message.name.empty()) json["name"] = message.name;
  return json;
}

std::vector<ChatMessage> messages_from_json(const Json& messages, std::string_view origin) {
  std::vector<ChatMessage> all;
  for (const Field& message : Field(messages, origin, "messages").elements()) all.push_back(read_message(message));
  return all;
}

}  // namespace apr
