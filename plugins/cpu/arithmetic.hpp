#pragma once

#include <cmath>
#include <cstddef>

namespace apr::cpu {

template <class T, class U>
constexpr T divide_up(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T, class U>
constexpr T round_up(T value, U multiple) {
  return divide_up(value, multiple) * multiple;
}

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

inline void scale(float* values, float factor, size_t count) {
  for (size_t i = 0; i < count; ++i) values[i] *= factor;
}

inline void add_scaled(float* sums, float factor, const float* values, size_t count) {
  for (size_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

}  // namespace apr::cpu
