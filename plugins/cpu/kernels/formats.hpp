// Reads each kind of panel block into vectors. A step is four columns; a part is kLanes rows.
//
// Weights stay unsigned where they can, and products are summed in int16 for as many steps as cannot overflow
// (kStepsPerSum): that is what makes a step cost one multiplication instead of two.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace apr::cpu::APR_ISA {

APR_INLINE Words nibbles_of(const Lanes& lanes, int part, bool high) {
  return load(lanes, part) >> (high ? 4 : 0) & 0x0f0f0f0f;
}

// `kBits` bits of each byte, from bit `from` up, moved to just above a nibble.
template <int kBits>
APR_INLINE Words above_nibble(const Lanes& lanes, int part, int from) {
  const Words bytes = load(lanes, part);
  return (from < 4 ? bytes << (4 - from) : bytes >> (from - 4)) & 0x10101010U * ((1 << kBits) - 1);
}

// Blocks of 32: value = scale * quant + offset.
template <class Panel>
struct SmallBlock {
  using Stored = Panel;
  static constexpr int kValues = 32;
  static constexpr bool kSigned = requires(Panel panel) { panel.quants; };
  static constexpr bool kFiveBits = requires(Panel panel) { panel.high_bits; };
  static constexpr int kStepsPerSum = kSigned ? 1 : kFiveBits ? 4 : 8;

  const Panel& block;

  APR_INLINE Words quants(int step, int part) const {
    if constexpr (kSigned) {
      return load(block.quants[step], part);
    } else if constexpr (kFiveBits) {
      return nibbles_of(block.nibbles[step % 4], part, step >= 4) | above_nibble<1>(block.high_bits, part, step);
    } else {
      return nibbles_of(block.nibbles[step % 4], part, step >= 4);
    }
  }

  APR_INLINE Floats scale(int part) const { return load_floats(block.scale + part * kLanes); }

  APR_INLINE Floats offset(int part) const {
    if constexpr (requires { block.offset; }) {
      return load_floats(block.offset + part * kLanes);
    } else {
      return scale(part) * (kSigned ? 0.0F : kFiveBits ? -16.0F : -8.0F);
    }
  }
};

// Q4_K and Q5_K: value = scale * group_scale * quant - minimum_scale * group_minimum, in groups of 32.
template <class Panel>
struct BlockWithMinimums {
  using Stored = Panel;
  static constexpr int kValues = 256;
  static constexpr bool kCentred = false;
  static constexpr bool kFiveBits = requires(Panel panel) { panel.high_bits; };
  static constexpr int kStepsPerSum = kFiveBits ? 4 : 8;
  static constexpr int kStepsPerScale = 8;

  const Panel& block;

  APR_INLINE Words quants(int step, int part) const {
    const Words low = nibbles_of(block.nibbles[step / 16 * 8 + step % 8], part, step / 8 % 2);
    if constexpr (kFiveBits) {
      return low | above_nibble<1>(block.high_bits[step % 8], part, step / 8);
    } else {
      return low;
    }
  }

  APR_INLINE Floats scale(int part) const { return load_floats(block.scale + part * kLanes); }
  APR_INLINE Floats minimum_scale(int part) const { return load_floats(block.minimum_scale + part * kLanes); }

  // The group's scale, twice.
  APR_INLINE Pairs group_scale(int group, int part) const {
    return pick_bytes(six_bits(0, group >= 4, part), group % 4, group % 4);
  }

  // The minimums of groups 2 * pair and 2 * pair + 1.
  APR_INLINE Pairs group_minimums(int pair, int part) const {
    return pick_bytes(six_bits(1, pair >= 2, part), pair % 2 * 2, pair % 2 * 2 + 1);
  }

  // The scales (field 0) or the minimums (field 1) of the first or the last four groups, a byte each.
  APR_INLINE Words six_bits(int field, bool last_four, int part) const {
    if (!last_four) return load(block.groups[field], part) & 0x3f3f3f3f;
    return nibbles_of(block.groups[2], part, field) | above_nibble<2>(block.groups[field], part, 6);
  }
};

// Q6_K: value = scale * group_scale * (quant - 32), in groups of 16. A group's sum fits int16 only with the 32 taken
// off, so it starts from Chunk::centring and may wrap on the way.
struct CentredBlock {
  using Stored = PanelQ6_K;
  static constexpr int kValues = 256;
  static constexpr bool kCentred = true;
  static constexpr int kStepsPerSum = 4;
  static constexpr int kStepsPerScale = 4;

  const PanelQ6_K& block;

  APR_INLINE Words quants(int step, int part) const {
    return nibbles_of(block.nibbles[step / 32 * 16 + step % 16], part, step / 16 % 2) |
           above_nibble<2>(block.high_bits[step / 32 * 8 + step % 8], part, step / 8 % 4 * 2);
  }

  APR_INLINE Floats scale(int part) const { return load_floats(block.scale + part * kLanes); }

  APR_INLINE Pairs group_scale(int group, int part) const {
    return (pick_bytes(load(block.group_scales[group / 4], part), group % 4, group % 4) ^ 128) - 128;  // sign-extended
  }
};

// A block decoded once into a byte for each weight, for many inputs to share. It reads like its format.
template <class Format>
struct Decoded {
  static constexpr int kSteps = Format::kValues / 4;

  Words all_quants[kSteps][kParts];
  Floats scales[kParts];
  Floats seconds[kParts];  // offsets, or the scales of the minimums
  Pairs group_scales[kSteps / 4][kParts];
  Pairs minimums[4][kParts];

  APR_INLINE void decode(Format from) {
    APR_UNROLL for (int part = 0; part < kParts; ++part) {
      _Pragma("GCC unroll 64") for (int step = 0; step < kSteps; ++step) all_quants[step][part] =
          from.quants(step, part);
      scales[part] = from.scale(part);
      if constexpr (Format::kValues == 32) {
        seconds[part] = from.offset(part);
      } else {
        APR_UNROLL for (int g = 0; g < kSteps / Format::kStepsPerScale; ++g) group_scales[g][part] =
            from.group_scale(g, part);
        if constexpr (!Format::kCentred) {
          seconds[part] = from.minimum_scale(part);
          APR_UNROLL for (int pair = 0; pair < 4; ++pair) minimums[pair][part] = from.group_minimums(pair, part);
        }
      }
    }
  }

  APR_INLINE Words quants(int step, int part) const { return all_quants[step][part]; }
  APR_INLINE Floats scale(int part) const { return scales[part]; }
  APR_INLINE Floats offset(int part) const { return seconds[part]; }
  APR_INLINE Floats minimum_scale(int part) const { return seconds[part]; }
  APR_INLINE Pairs group_scale(int group, int part) const { return group_scales[group][part]; }
  APR_INLINE Pairs group_minimums(int pair, int part) const { return minimums[pair][part]; }
};

}  // namespace apr::cpu::APR_ISA
