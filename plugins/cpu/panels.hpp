// How matrices lie in memory. A panel is 16 rows, interleaved four bytes at a time, so that a vector register holds
// the same few columns of many rows. Each lane then sums its own row, and no kernel ever adds across lanes.
//
// A panel of quantized rows is a run of the blocks below, each standing for 16 blocks of the file. They keep the
// file's bit layout (see apr/sdk/blocks.hpp) and size. A panel of floating-point rows is [column][16].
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

struct PanelQ8_0 {
  sdk::Half scale[kPanelRows];
  Lanes quants[8];
};

struct PanelQ4_0 {
  sdk::Half scale[kPanelRows];
  Lanes nibbles[4];
};

// In `high_bits`, bit s of byte b belongs to value 4s + b: one shift lines it up with the nibbles of step s.
struct PanelQ5_0 {
  sdk::Half scale[kPanelRows];
  Lanes high_bits;
  Lanes nibbles[4];
};

struct PanelQ5_1 {
  sdk::Half scale[kPanelRows];
  sdk::Half offset[kPanelRows];
  Lanes high_bits;
  Lanes nibbles[4];
};

struct PanelQ4_K {
  sdk::Half scale[kPanelRows];
  sdk::Half minimum_scale[kPanelRows];
  Lanes groups[3];
  Lanes nibbles[32];
};

struct PanelQ5_K {
  sdk::Half scale[kPanelRows];
  sdk::Half minimum_scale[kPanelRows];
  Lanes groups[3];
  Lanes high_bits[8];
  Lanes nibbles[32];
};

struct PanelQ6_K {
  sdk::Half scale[kPanelRows];
  Lanes group_scales[4];
  Lanes high_bits[16];
  Lanes nibbles[32];
};

// Interleaves up to 16 consecutive rows of the file into 16 * row_bytes bytes. Missing rows repeat the last one.
void pack_panel(sdk::TensorType type, const std::byte* rows, uint32_t row_count, size_t row_bytes, std::byte* panel);

}  // namespace apr::cpu
