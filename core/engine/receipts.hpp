// Receipts that another process reported: reading them, and making one of several.
#pragma once

#include <span>

#include "core/base/json_node.hpp"
#include "core/engine/receipt.hpp"

namespace apr {

// The reverse of Receipt::to_json().
Receipt read_receipt(const JsonNode& backend);

// It ran on the CPU if any completion did, even when others did not report; on the GPU if all reported that; and
// otherwise neither that nor a fallback is known.
Receipt combine(std::optional<DeviceKind> requested, std::span<const Receipt> completions);

}  // namespace apr
