// How C++ backend code fails. The adapter turns a Failure into a status and a sentence at the ABI.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include <apr/plugin.h>

namespace apr::sdk {

class Failure : public std::runtime_error {
 public:
  Failure(apr_status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  apr_status status() const { return status_; }

 private:
  apr_status status_;
};

// The message is the parts, one after another: the cause, then what the user can do.
template <class... Parts>
[[noreturn]] void fail(apr_status status, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Failure(status, message.str());
}

}  // namespace apr::sdk
