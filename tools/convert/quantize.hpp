// The inverse of sdk::dequantize.
#pragma once

#include <cstddef>
#include <span>

#include <apr/sdk/tensor_type.hpp>

namespace apr::convert {

// `values` is a whole number of blocks of a type that some recipe uses, finite and no larger than largest_value(type).
void quantize(sdk::TensorType type, std::span<const float> values, std::byte* blocks);

float largest_value(sdk::TensorType type);

}  // namespace apr::convert
