// Reads the blocks of a panel into vectors. A part is kLanes of its rows.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace apr::cpu::APR_ISA {

// kBits bits of each byte, from bit `from` up, moved to just above a nibble.
template <int kBits>
APR_INLINE Words above_nibble(Words bytes, int from) {
  return (from < 4 ? bytes << (4 - from) : bytes >> (from - 4)) & 0x10101010U * ((1 << kBits) - 1);
}

APR_INLINE Words nibbles_of(Words bytes, bool high) { return bytes >> (high ? 4 : 0) & 0x0f0f0f0f; }

// One step of a group, a byte for each quant.
template <int kBits>
APR_INLINE Words quants_of(const Group<kBits>& group, int step, int part) {
  using From = Group<kBits>;
  if constexpr (kBits == 8) {
    return load(group.lanes[step], part);
  } else {
    const Words low = nibbles_of(load(group.lanes[From::nibbles_at(step)], part), step % 2);
    if (kBits == 4) return low;
    return low | above_nibble<From::kHighBits>(load(group.lanes[From::high_bits_at(step)], part),
                                               From::high_bits_shift(step));
  }
}

// A block's scales, decoded. With the block's integer sums `dot` and an input's sums of values `sum`, a group adds
//
//     scale * (multiplier . dot) * input's scale + offset_scale * offset * sum
//
// A block of 32 has no multipliers and no offset_scale: they are 1.
template <class Block>
struct Scales {
  static constexpr int kGroups = sizeof Block::groups / sizeof(Group<Block::kBits>);

  // Q6_K's sums fit int16 only with its centre taken off, so they start from Chunk::centring and may wrap on the way.
  static constexpr bool kCentred = Block::kBits == 6;
  static constexpr bool kHasOffsets = !kCentred;

  // Products are summed in int16 for as many steps as cannot overflow, which nearly halves the multiplications.
  static constexpr int kStepsPerSum = Block::kBits == 4 || (kWideSums && !kCentred) ? 8 : 4;

  Floats scale[kParts];
  Floats offset_scale[kParts];
  Floats offsets[kGroups][kParts];
  Sums multipliers[kGroups][kCentred ? 2 : 1][kParts];

  APR_INLINE void decode(const Block& block) {
    APR_UNROLL for (int part = 0; part < kParts; ++part) {
      scale[part] = load_floats(block.scale + part * kLanes);
      if constexpr (requires { block.offset; }) {
        offsets[0][part] = load_floats(block.offset + part * kLanes);
      } else if constexpr (kGroups == 1) {
        offsets[0][part] = scale[part] * float{-Block::kCentre};
      } else {
        decode_groups(block, part);
      }
    }
  }

 private:
  template <int kBits>
  APR_INLINE void decode_groups(const BlockWithMinimums<kBits>& block, int part) {
    offset_scale[part] = -load_floats(block.minimum_scale + part * kLanes);
    // The scales (field 0) or the minimums (field 1) of the first or the last four groups, a byte each.
    const auto six_bits = [&](int field, bool last_four) {
      const Words bytes = load(block.six_bit_fields[field], part);
      if (!last_four) return bytes & 0x3f3f3f3f;
      return nibbles_of(load(block.six_bit_fields[2], part), field) | above_nibble<2>(bytes, 6);
    };
    const Words scales[] = {six_bits(0, false), six_bits(0, true)};
    const Words minimums[] = {six_bits(1, false), six_bits(1, true)};
    APR_UNROLL for (int group = 0; group < 8; ++group) {
      multipliers[group][0][part] = spread_byte(scales[group / 4], group % 4);
      offsets[group][part] = to_floats(Ints(minimums[group / 4] >> group % 4 * 8 & 255));
    }
  }

  APR_INLINE void decode_groups(const PanelQ6_K& block, int part) {
    APR_UNROLL for (int half = 0; half < 16; ++half) {
      const Sums bytes = spread_byte(load(block.half_group_scales[half / 4], part), half % 4);
      multipliers[half / 2][half % 2][part] = (bytes ^ 128) - 128;  // sign-extended
    }
  }
};

}  // namespace apr::cpu::APR_ISA
