// A conversation, and its JSON form, which is that of OpenAI's chat API and of transformers.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/json_node.hpp"

namespace apr {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object
};

struct ChatMessage {
  std::string role;  // "system", "user", "assistant" or "tool"
  std::string content;
  std::string reasoning;             // an assistant's, without its tags
  std::vector<ToolCall> tool_calls;  // an assistant's
  std::string tool_call_id;          // a tool's: the call that it answers
  std::string name;                  // a tool's
};

struct ChatRequest {
  std::vector<ChatMessage> messages;
  std::vector<std::string> tools;  // each a JSON object: {"type": "function", "function": {...}}
  std::optional<bool> thinking;    // the template's `enable_thinking`; unset leaves it to the template
};

bool is_known_role(std::string_view role);

// Empty fields are left out, except `content`. A call's arguments are written as an object, as templates expect.
Json to_json(const ChatMessage& message);

// Reads an array of messages. Content may be a string, null or an array of text parts, a call's arguments an object or
// a string that holds one, and "developer" means "system". Throws invalid_input, naming the key.
std::vector<ChatMessage> read_messages(const JsonNode& messages);

// Reads a saved chat, any other JSON object with "messages" and perhaps "tools", or a bare array of messages.
ChatRequest read_chat_file(const std::filesystem::path& path);

// Replaces an earlier saved chat, and throws rather than replace any other file.
void save_chat_file(const std::filesystem::path& path, const std::vector<ChatMessage>& messages);

}  // namespace apr
