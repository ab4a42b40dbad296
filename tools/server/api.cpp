#include "tools/server/api.hpp"

#include <algorithm>
#include <random>

namespace apr::server {
namespace {

// JsonNode's messages begin with the key, in quotes.
std::string field_named_by(std::string_view message) {
  return std::string(message.starts_with('"') ? message.substr(1, message.find('"', 1) - 1) : "");
}

}  // namespace

ApiError ApiError::from_current_exception() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid_input || error.kind() == ErrorKind::unsupported) {
      return {.code = "invalid_value", .message = error.what(), .field = field_named_by(error.what())};
    }
    return {.status = 500, .code = std::string(name_of(error.kind())), .message = error.what()};
  } catch (const std::exception& unexpected) {
    return {.status = 500, .code = "internal_error", .message = unexpected.what()};
  }
}

void Delta::append(Delta more) {
  reasoning += more.reasoning;
  content += more.content;
  std::ranges::move(more.calls, std::back_inserter(calls));
  std::ranges::move(more.logprobs, std::back_inserter(logprobs));
}

uint64_t random_number() {
  thread_local std::random_device source;
  return uint64_t{source()} << 32 | source();
}

std::string random_id(std::string_view prefix) {
  return fmt::format("{}{:016x}{:016x}", prefix, random_number(), random_number());
}

}  // namespace apr::server
