// Vectors, and the few operations on them that differ between instruction sets. The rest are the compiler's operators.
// Everything in this folder lives in the namespace APR_ISA, so that code for two sets is never mixed up by the linker.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "cpu/panels.hpp"

#define APR_INLINE [[gnu::always_inline]] inline
#define APR_UNROLL _Pragma("GCC unroll 16")

namespace apr::cpu::APR_ISA {

#ifdef __AVX2__
inline constexpr const char* kIsaName = "AVX2";
inline constexpr int kLanes = 8;
#else
inline constexpr const char* kIsaName = "portable";
inline constexpr int kLanes = 4;
#endif

// Vectors that cover the rows of a panel.
inline constexpr int kParts = kPanelRows / kLanes;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));  // four bytes to a lane
using Pairs =
    uint16_t __attribute__((vector_size(4 * kLanes)));  // two int16 to a lane; unsigned, so that sums may wrap

template <class V>
APR_INLINE V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
APR_INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

APR_INLINE Words load(const Lanes& lanes, int part) { return load<Words>(lanes.rows + part * kLanes); }
APR_INLINE Floats splat(float value) { return value - Floats{}; }
APR_INLINE Words splat_word(const void* four_bytes) { return load<uint32_t>(four_bytes) + Words{}; }
APR_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
APR_INLINE Floats load_floats(const float* from) { return load<Floats>(from); }

template <class V>
APR_INLINE V maximum(V a, V b) {
  return a > b ? a : b;
}

template <class V>
APR_INLINE V minimum(V a, V b) {
  return a < b ? a : b;
}

#ifdef __AVX2__

// Products of bytes, with neighbours added. `weights` are unsigned and at most 127, `inputs` signed.
APR_INLINE Pairs dot_bytes(Words weights, Words inputs) {
  return Pairs(_mm256_maddubs_epi16(__m256i(weights), __m256i(inputs)));
}

// The same for signed weights. No input is -128.
APR_INLINE Pairs dot_signed_bytes(Words weights, Words inputs) {
  return dot_bytes(Words(_mm256_abs_epi8(__m256i(weights))),
                   Words(_mm256_sign_epi8(__m256i(inputs), __m256i(weights))));
}

// Products of int16, with neighbours added.
APR_INLINE Ints dot_pairs(Pairs a, Pairs b) { return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))); }

// A chosen byte of each lane, zero-extended into both of its int16.
APR_INLINE Pairs spread_byte(Words words, uint32_t byte) {
  constexpr Words kLaneStarts = {0, 0x40004, 0x80008, 0xc000c, 0, 0x40004, 0x80008, 0xc000c};
  return Pairs(_mm256_shuffle_epi8(__m256i(words), __m256i(kLaneStarts + (0x80008000 | byte << 16 | byte))));
}

APR_INLINE Floats load_floats(const sdk::Half* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

APR_INLINE Floats load_floats(const sdk::BFloat16* from) {
  return Floats(Words(_mm256_cvtepu16_epi32(load<__m128i>(from))) << 16);
}

APR_INLINE void store_halves(sdk::Half* to, Floats values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

// Rounds four vectors, which are within the range of int8, into the bytes of one.
APR_INLINE Words round_to_bytes(Floats a, Floats b, Floats c, Floats d) {
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)),
                                           _mm256_packs_epi32(_mm256_cvtps_epi32(c), _mm256_cvtps_epi32(d)));
  return __builtin_shufflevector(Words(bytes), Words(bytes), 0, 4, 1, 5, 2, 6, 3, 7);
}

// Makes the compiler finish a sum here. Left alone it reorders integer additions until they no longer fit in registers.
template <class V>
APR_INLINE V settled(V sum) {
  asm("" : "+x"(sum));
  return sum;
}

#else  // The same operations from the compiler's own, for any processor.

using SignedPairs = int16_t __attribute__((vector_size(4 * kLanes)));

APR_INLINE Pairs even_signed(Words bytes) { return Pairs(SignedPairs(Pairs(bytes) << 8) >> 8); }
APR_INLINE Pairs odd_signed(Words bytes) { return Pairs(SignedPairs(bytes) >> 8); }

APR_INLINE Pairs dot_signed_bytes(Words weights, Words inputs) {
  return even_signed(weights) * even_signed(inputs) + odd_signed(weights) * odd_signed(inputs);
}

APR_INLINE Pairs dot_bytes(Words weights, Words inputs) { return dot_signed_bytes(weights, inputs); }

APR_INLINE Ints dot_pairs(Pairs a, Pairs b) {
  return (Ints(Words(a) << 16) >> 16) * (Ints(Words(b) << 16) >> 16) + (Ints(a) >> 16) * (Ints(b) >> 16);
}

APR_INLINE Pairs spread_byte(Words words, uint32_t byte) { return Pairs((words >> 8 * byte & 255) * 0x10001); }

APR_INLINE Words widen(const void* from) {
  using Narrow = uint16_t __attribute__((vector_size(2 * kLanes)));
  return __builtin_convertvector(load<Narrow>(from), Words);
}

// As sdk::to_float.
APR_INLINE Floats load_floats(const sdk::Half* from) {
  const Words bits = widen(from);
  const Words shifted = (bits & 0x7fff) << 13;
  const Words special = Words(shifted >= 0x7c00 << 13) & 0x7f800000;
  return Floats(Words(Floats(shifted) * 0x1p112F) | special | (bits & 0x8000) << 16);
}

APR_INLINE Floats load_floats(const sdk::BFloat16* from) { return Floats(widen(from) << 16); }

APR_INLINE void store_halves(sdk::Half* to, Floats values) {
  for (int i = 0; i < kLanes; ++i) to[i] = sdk::to_half(values[i]);
}

APR_INLINE Words round_to_bytes(Floats a, Floats b, Floats c, Floats d) {
  // Adding 1.5 * 2^23 rounds a float to a whole number, which is then in its low bits.
  const auto narrow = [](Floats values) {
    using Bytes = uint8_t __attribute__((vector_size(kLanes)));
    const Bytes bytes = __builtin_convertvector(Words(values + 0x1.8p23F), Bytes);
    return load<uint32_t>(&bytes);
  };
  return Words{narrow(a), narrow(b), narrow(c), narrow(d)};
}

template <class V>
APR_INLINE V settled(V sum) {
  return sum;
}

#endif

APR_INLINE float lane_sum(Floats values) {
  float sum = 0;
  APR_UNROLL for (int i = 0; i < kLanes; ++i) sum += values[i];
  return sum;
}

APR_INLINE float lane_maximum(Floats values) {
  float largest = values[0];
  APR_UNROLL for (int i = 1; i < kLanes; ++i) largest = maximum(largest, values[i]);
  return largest;
}

// Within 3 units in the last place. Below -87 it gives about 1e-38, which is as good as 0, and above 88 about 1e38.
APR_INLINE Floats exp(Floats x) {
  x = minimum(splat(88), maximum(splat(-87), x));
  const Floats shifted = x * 1.44269504F + 0x1.8p23F;  // the low bits are now n, the nearest power of two
  const Floats n = shifted - 0x1.8p23F;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln 2 in two parts, the first of them exact
  const Floats series =
      1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720))))));
  return series * Floats((Words(shifted) + 127) << 23);
}

APR_INLINE float exp(float x) { return exp(splat(x))[0]; }

// Calls body(i, V{}) across [0, count): with vectors as far as they go, then with floats.
template <class Body>
APR_INLINE void for_each_vector(uint32_t count, const Body& body) {
  uint32_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Floats{});
  for (; i < count; ++i) body(i, 0.0F);
}

// A count that is known at compile time.
template <int kValue>
struct Count {
  static constexpr int kCount = kValue;
};

// Cuts [0, count) into the fewest runs of at most kMost, as even as can be, and calls body(first, Count<size>{}).
template <int kMost, class Body>
APR_INLINE void for_each_run(uint32_t count, const Body& body, uint32_t first = 0) {
  for (; first < count; first += kMost) {
    const uint32_t left = count - first;
    if constexpr (kMost > 1) {
      if (left < kMost || (left > kMost && left <= 2 * kMost - 2)) return for_each_run<kMost - 1>(count, body, first);
    }
    body(first, Count<kMost>{});
  }
}

// Asks for the memory that a sequential reader will reach soon. Prefetching past the end of an array is harmless.
template <size_t kBytes>
APR_INLINE void prefetch_ahead(const void* reading) {
  constexpr size_t kDistance = 1024;
  const uintptr_t start = reinterpret_cast<uintptr_t>(reading) + kDistance;
  APR_UNROLL for (size_t offset = 0; offset < kBytes; offset += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(start + offset));
}

}  // namespace apr::cpu::APR_ISA
