// Finds the tool calls in an answer as it is generated, however the text is cut into pieces.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/chat/messages.hpp"

namespace apr {

inline constexpr std::string_view kToolCallOpen = "<tool_call>";
inline constexpr std::string_view kToolCallClose = "</tool_call>";

// It knows two styles:
//   <tool_call>{"name": NAME, "arguments": {...}}</tool_call>
//   <tool_call><function=NAME><parameter=KEY>VALUE</parameter>...</function></tool_call>
// Models forget the outer tags. So a call to a tool on offer also counts without them: in XML anywhere, and in JSON at
// the start of the answer or after another call. What turns out to be no call, or is cut short, is content.
class ToolCallParser {
 public:
  struct Output {
    std::string content;
    std::vector<ToolCall> calls;  // each is whole, and has no id
  };

  // As ChatRequest::tools. Their schemas give XML values their types.
  explicit ToolCallParser(const std::vector<std::string>& tools);

  Output push(std::string_view text, bool is_last);

 private:
  enum class State { text, opened, json, xml_name, xml_body };
  using Types = std::set<std::string, std::less<>>;  // JSON Schema's names

  void take(char byte, Output& out);
  void take_text(char byte, Output& out);
  void take_opened(char byte, Output& out);
  void take_json(char byte, Output& out);
  void take_xml(char byte, Output& out);
  void conclude(std::optional<ToolCall> call, Output& out);
  std::optional<ToolCall> json_call() const;
  std::optional<ToolCall> xml_call() const;

  std::map<std::string, std::map<std::string, Types, std::less<>>, std::less<>> tools_;  // by name, then parameter

  State state_ = State::text;
  std::string blank_;  // held back: white space, then
  std::string held_;   // what may be a tag or a call
  std::string body_;   // of the call in held_, without <tool_call>
  bool tagged_ = false;
  bool has_content_ = false;
  bool after_call_ = false;  // and no content since

  int depth_ = 0;  // of JSON brackets
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace apr
