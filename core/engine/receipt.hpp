#pragma once

#include <optional>
#include <string>

#include "core/base/json.hpp"
#include "core/parity/verdict.hpp"
#include "core/plugin/manifest.hpp"

namespace apr {

// What was asked for and what ran: the `backend` object of every result. What is not known is null in JSON.
struct Receipt {
  std::optional<DeviceKind> requested;  // nothing if the choice was left to apr
  std::optional<DeviceKind> ran;
  std::optional<bool> fell_back;
  std::optional<std::string> plugin;
  std::optional<std::string> device;
  std::optional<std::string> reason;  // for a fallback or a refusal
  parity::Verdict parity;

  // Notes that the device was turned down after it had loaded the model.
  void refuse(const parity::Failure& failure);

  Json to_json() const;
};

}  // namespace apr
