#include "core/engine/receipt.hpp"

#include <nlohmann/json.hpp>

namespace apr {

Json Receipt::to_json() const {
  return {{"requested", requested ? name_of(*requested) : "default"},
          {"ran", ran ? Json(name_of(*ran)) : Json()},
          {"fell_back", or_null(fell_back)},
          {"plugin", or_null(plugin)},
          {"device", or_null(device)},
          {"reason", or_null(reason)}};
}

}  // namespace apr
