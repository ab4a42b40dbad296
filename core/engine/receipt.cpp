#include "core/engine/receipt.hpp"

#include <nlohmann/json.hpp>

namespace apr {

void Receipt::refuse(const parity::Failure& failure) {
  fell_back = false;
  reason = failure.what();
  parity = failure.verdict;
}

Json Receipt::to_json() const {
  return {{"requested", requested ? name_of(*requested) : "default"},
          {"ran", ran ? Json(name_of(*ran)) : Json()},
          {"fell_back", or_null(fell_back)},
          {"plugin", or_null(plugin)},
          {"device", or_null(device)},
          {"reason", or_null(reason)},
          {"parity",
           {{"status", name_of(parity.status)},
            {"cosine", or_null(parity.cosine)},
            {"positions", or_null(parity.positions)},
            {"threshold", or_null(parity.threshold)},
            {"basis", parity.basis}}}};
}

}  // namespace apr
