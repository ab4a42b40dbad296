#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace apr {

// Told how far a long operation has come: what it is doing ("loading"), and bytes done of the total. May be empty.
using Progress = std::function<void(std::string_view activity, uint64_t done, uint64_t total)>;

}  // namespace apr
