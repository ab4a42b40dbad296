// Stands in for the header of the same path when kernels are compiled for the host.
#pragma once

#include <apr/sdk/half.hpp>

#include "plugins/cuda/kernels/vectors.hpp"
#include "tests/cuda-sim/host/cuda_language.hpp"

namespace apr::cuda {

template <class T>
T* shared_memory() {
  return reinterpret_cast<T*>(sim::running.shared_memory);
}

__forceinline__ Piece load_weights(const Piece* address) {
  sim::running.weight_bytes += sizeof(Piece);
  return *address;
}

// Stricter than the instruction: the address has to be valid.
inline void prefetch(const void* address) { static_cast<void>(+*static_cast<const volatile char*>(address)); }

inline float half_to_float(uint32_t bits) { return sdk::to_float(sdk::Half{static_cast<uint16_t>(bits)}); }

inline uint32_t pack_halves(float low, float high) {
  return sdk::to_half(low).bits | uint32_t{sdk::to_half(high).bits} << 16;
}

inline void mma(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2], int line = __builtin_LINE()) {
  sim::mma_m16n8k16(c, a, b, line);
}

}  // namespace apr::cuda
