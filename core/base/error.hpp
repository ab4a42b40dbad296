// The one exception type of the host, and the exit code that each kind of failure has.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace apr {

// The values are the process's exit codes.
enum class ErrorKind {
  other = 1,
  usage = 2,
  file_not_found = 3,
  invalid_input = 4,
  gate_failed = 5,
  load_failed = 6,
  io = 7,
  inference_failed = 8,
  no_plugin = 9,
  network = 10,
  hub_not_found = 11,
  unsupported = 12,
  parity_failed = 13,
  no_device = 14,
  capacity = 16,
  interrupted = 130,
};

// The name in JSON's `error.kind`.
std::string_view name_of(ErrorKind kind);

// A refusal is a decision not to run, as opposed to something that went wrong.
bool is_refusal(ErrorKind kind);

// The message is for the user: it names the cause, then what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }
  int exit_code() const { return static_cast<int>(kind_); }

 private:
  ErrorKind kind_;
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

// Reports errno for a failed `action` ("read", "create") on a file, as file_not_found or io.
[[noreturn]] void fail_file(std::string_view action, std::string_view path);

}  // namespace apr
