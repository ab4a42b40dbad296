// Random weights drawn directly in their stored form, which is far quicker than quantizing random floats.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <apr/sdk/tensor_type.hpp>

namespace apr::synth {

// SplitMix64, which gives the same numbers on every platform.
class Random {
 public:
  // Streams that differ in any argument are unrelated.
  Random(uint64_t seed, std::string_view name, uint64_t position);

  uint64_t bits();
  float between(float low, float high);

 private:
  uint64_t state_;
};

struct Spread {
  float mean = 0;  // for F32, F16 and BF16; blocks centre on zero
  float deviation;
};

// Every bit of a block that is not a 16-bit float is uniformly random, and those floats vary from block to block.
void draw_weights(sdk::TensorType type, Spread spread, Random random, std::span<std::byte> blocks);

}  // namespace apr::synth
