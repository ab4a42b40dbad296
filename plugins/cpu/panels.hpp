// How matrices lie in memory. A panel is 16 rows, interleaved four bytes at a time, so that a vector register holds
// the same few columns of many rows. Each lane then sums its own row, and no kernel ever adds across lanes.
//
// A panel of floating-point rows is [column][16]. A panel of quantized rows is a run of the blocks below, each the size
// of the 16 blocks of the file that it stands for (see apr/sdk/blocks.hpp). Their bits are arranged in the order of
// use: read even slightly out of order, as the file's layout would have it, memory delivers about half as fast.
#pragma once

#include <cstddef>
#include <cstdint>

#include <apr/sdk/half.hpp>
#include <apr/sdk/tensor_type.hpp>

namespace apr::cpu {

inline constexpr uint32_t kPanelRows = 16;

// Four bytes of each row.
struct Lanes {
  uint32_t rows[kPanelRows];
};

// 32 quants of each row. A step is four of them: a byte each, once they are decoded.
template <int kBits>
struct Group {
  Lanes lanes[kBits];

  // Below 8 bits, two steps share the nibbles of a Lanes, the even one low. Any further bits lie in a Lanes of their
  // own, before the nibbles that they belong to, the first step lowest.
  static constexpr int kHighBits = kBits - 4;
  static constexpr int nibbles_at(int step) { return step / 2 + (kHighBits == 0 ? 0 : step * kHighBits / 8 + 1); }
  static constexpr int high_bits_at(int step) { return step * kHighBits / 8 * 3; }
  static constexpr int high_bits_shift(int step) { return step * kHighBits % 8; }
};

// value = scale * (quant - kCentre)
template <int kQuantBits, int kQuantCentre>
struct ScaledBlock {
  static constexpr int kBits = kQuantBits;
  static constexpr int kCentre = kQuantCentre;
  sdk::Half scale[kPanelRows];
  Group<kBits> groups[1];
};

using PanelQ8_0 = ScaledBlock<8, 0>;
using PanelQ4_0 = ScaledBlock<4, 8>;
using PanelQ5_0 = ScaledBlock<5, 16>;

// value = scale * quant + offset
struct PanelQ5_1 {
  static constexpr int kBits = 5;
  sdk::Half scale[kPanelRows];
  sdk::Half offset[kPanelRows];
  Group<kBits> groups[1];
};

// value = scale * group's scale * quant - minimum_scale * group's minimum
template <int kQuantBits>
struct BlockWithMinimums {
  static constexpr int kBits = kQuantBits;
  sdk::Half scale[kPanelRows];
  sdk::Half minimum_scale[kPanelRows];
  Lanes six_bit_fields[3];  // as sdk::GroupScales
  Group<kBits> groups[8];
};

using PanelQ4_K = BlockWithMinimums<4>;
using PanelQ5_K = BlockWithMinimums<5>;

// value = scale * half group's scale * (quant - 32)
struct PanelQ6_K {
  static constexpr int kBits = 6;
  sdk::Half scale[kPanelRows];
  Lanes half_group_scales[4];  // int8
  Group<kBits> groups[8];
};

// Interleaves up to 16 consecutive rows of the file into 16 * row_bytes bytes. Missing rows repeat the last one.
void pack_panel(sdk::TensorType type, const std::byte* rows, uint32_t row_count, size_t row_bytes, std::byte* panel);

}  // namespace apr::cpu
