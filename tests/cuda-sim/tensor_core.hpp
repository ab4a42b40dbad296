// mma.m16n8k16 with f16 inputs and f32 accumulators.
#pragma once

#include <cstdint>

namespace apr::sim {

// One lane's registers.
struct Fragments {
  uint32_t a[4];
  uint32_t b[2];
  float* c;  // four values
};

void multiply_fragments(const Fragments (&lanes)[32]);

}  // namespace apr::sim
