#pragma once

#include <optional>
#include <string>
#include <utility>

#include "core/base/error.hpp"

namespace apr::parity {

// The outcome of the first-use check: `backend.parity` in every result.
struct Verdict {
  enum class Status { not_run, skipped, pass, fail };

  Status status = Status::not_run;
  std::optional<double> cosine;  // the lowest of any position
  std::optional<size_t> positions;
  std::optional<double> threshold;
  std::string basis = "no model was loaded";  // what was compared, or why nothing was
};

inline std::string_view name_of(Verdict::Status status) {
  using Status = Verdict::Status;
  if (status == Status::pass || status == Status::fail) return status == Status::pass ? "PASS" : "FAIL";
  return status == Status::skipped ? "skipped" : "not-run";
}

// The one refusal that follows loading.
class Failure : public Error {
 public:
  Failure(Verdict failed, const std::string& message)
      : Error(ErrorKind::parity_failed, message), verdict(std::move(failed)) {}

  Verdict verdict;
};

}  // namespace apr::parity
