// 16-bit floating-point formats, converted without hardware support.
#pragma once

#include <bit>
#include <cstdint>

namespace apr::sdk {

// IEEE 754 binary16.
struct Half {
  uint16_t bits;
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;
};

inline float to_float(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

inline float to_float(Half value) {
  const uint32_t sign = uint32_t{value.bits & 0x8000U} << 16;
  const uint32_t shifted = uint32_t{value.bits & 0x7fffU} << 13;
  if (shifted >= 0x7c00U << 13) return std::bit_cast<float>(sign | 0x7f800000U | shifted);  // infinity or NaN
  // The multiplication moves the exponent from bias 15 to bias 127, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F));
}

// Rounds to nearest, ties to even. Magnitudes of 65520 and more become infinity.
inline Half to_half(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000U;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffffU;
  uint32_t bits = 0;
  if (magnitude > 0x7f800000U) {
    bits = 0x7e00;
  } else if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
    bits = 0x7c00;
  } else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so this addition does the rounding.
    bits = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else {
    bits = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  }
  return {static_cast<uint16_t>(sign | bits)};
}

}  // namespace apr::sdk
