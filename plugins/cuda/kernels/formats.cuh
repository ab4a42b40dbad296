// Reads spans of a device matrix (matrix.hpp). The bits of each format are described in apr/sdk/blocks.hpp.
#pragma once

#include "plugins/cuda/kernels/common.cuh"
#include "plugins/cuda/kernels/matrix.hpp"

namespace apr::cuda {

// Sixteen consecutive weights, each scale * quant + offset. A word holds four quants as signed bytes.
struct Slice {
  Piece quants;
  float scale;
  float offset;
};

// One row's span of a quantized matrix, in registers. Every index below is a constant once loops are unrolled.
template <TensorType kType>
class Span {
 public:
  __device__ __forceinline__ Span(const Matrix& matrix, int row, int span) {
    constexpr Packing kPacking = packing_of(kType);
    const int values =
        kPacking.block_values == kSpanValues ? kSpanValues : min(matrix.columns - span * kSpanValues, +kSpanValues);
    const Piece* tile = matrix.tile(row / kTileRows);
    const Piece* first = tile + span * kPacking.pieces(kSpanValues) * kTileRows + row % kTileRows;
    load<kPacking.header_pieces(kSpanValues)>(header_, first, kPacking.header_pieces(values));
    load<kPacking.payload_pieces(kSpanValues)>(payload_, first + kPacking.header_pieces(values) * kTileRows,
                                               kPacking.payload_pieces(values));
    if constexpr (kPacking.trailer_bytes != 0) {
      const Piece all = load_weights(tile + kPacking.first_trailer(matrix.columns) + span);
      const uint32_t pair = row & 4 ? (row & 2 ? all.word[3] : all.word[2]) : (row & 2 ? all.word[1] : all.word[0]);
      trailer_ = pair >> row % 2 * 16;
    }
  }

  // Slices past the end of a short span are zero.
  __device__ __forceinline__ Slice slice(int i) const {
    const int group = i / 2;  // of 32 values
    if constexpr (kType == TensorType::q8_0) {
      return {payload_[i], half_at(2 * group), 0};
    } else if constexpr (kType == TensorType::q4_0) {
      return {nibbles(group, i % 2), half_at(2 * group), -8 * half_at(2 * group)};
    } else if constexpr (kType == TensorType::q5_0) {
      const Piece quants = with_fifth_bits(nibbles(group, i % 2), short_at(6 * group + 2 + i % 2 * 2));
      return {quants, half_at(6 * group), -16 * half_at(6 * group)};
    } else if constexpr (kType == TensorType::q5_1) {
      const Piece quants = with_fifth_bits(nibbles(group, i % 2), short_at(8 * group + 4 + i % 2 * 2));
      return {quants, half_at(8 * group), half_at(8 * group + 2)};
    } else if constexpr (kType == TensorType::q6_k) {
      const Piece low = nibbles(i / 8 * 4 + i % 4, i / 4 % 2);
      const Piece quants = with_high_bits(low, payload_[8 + i / 8 * 2 + i % 2], group % 4 * 2, 0x03030303);
      const float scale = half_to_float(trailer_) * static_cast<int8_t>(payload_[12].word[i / 4] >> i % 4 * 8);
      return {quants, scale, -32 * scale};
    } else {
      Piece quants = nibbles(i / 4 * 2 + i % 2, group % 2);
      if constexpr (kType == TensorType::q5_k) quants = with_high_bits(quants, header_[1 + i % 2], group, 0x01010101);
      return {quants, half_at(0) * group_factor(group, 0), -half_at(2) * group_factor(group, 1)};
    }
  }

 private:
  template <int kCount>
  static __device__ __forceinline__ void load(Piece* to, const Piece* from, int present) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) to[i] = i < present ? load_weights(from + i * kTileRows) : Piece{};
  }

  // By byte offset in the header.
  __device__ __forceinline__ uint32_t bits_at(int at) const { return header_[at / 16].word[at / 4 % 4] >> at % 4 * 8; }
  __device__ __forceinline__ uint32_t byte_at(int at) const { return bits_at(at) & 0xff; }
  __device__ __forceinline__ uint32_t short_at(int at) const { return bits_at(at) & 0xffff; }
  __device__ __forceinline__ float half_at(int at) const { return half_to_float(bits_at(at)); }

  // The 6-bit scale (which = 0) or minimum (1) of a group of Q4_K or Q5_K.
  __device__ __forceinline__ int group_factor(int group, int which) const {
    const uint32_t own = byte_at(4 + 4 * which + group % 4);
    return group < 4 ? own & 63 : (byte_at(8 + group) >> 4 * which & 15) | own >> 6 << 4;
  }

  __device__ __forceinline__ Piece nibbles(int piece, int upper) const {
    Piece quants;
#pragma unroll
    for (int w = 0; w < 4; ++w) quants.word[w] = payload_[piece].word[w] >> 4 * upper & 0x0f0f0f0f;
    return quants;
  }

  // From a byte for each value.
  static __device__ __forceinline__ Piece with_high_bits(Piece quants, const Piece& bytes, int shift, uint32_t mask) {
#pragma unroll
    for (int w = 0; w < 4; ++w) quants.word[w] |= (bytes.word[w] >> shift & mask) << 4;
    return quants;
  }

  // From a bit for each value. The product puts each of four bits at bit 4 of its own byte.
  static __device__ __forceinline__ Piece with_fifth_bits(Piece quants, uint32_t bits) {
#pragma unroll
    for (int w = 0; w < 4; ++w) quants.word[w] |= (bits >> 4 * w & 15) * 0x02040810 & 0x10101010;
    return quants;
  }

  Piece header_[4];
  Piece payload_[16];
  uint32_t trailer_;
};

// Returns action(span) for a matrix that does not hold floats.
template <class Action>
__device__ __forceinline__ auto with_span(const Matrix& matrix, int row, int span, const Action& action) {
  switch (matrix.type) {
    case TensorType::q8_0: return action(Span<TensorType::q8_0>(matrix, row, span));
    case TensorType::q4_0: return action(Span<TensorType::q4_0>(matrix, row, span));
    case TensorType::q5_0: return action(Span<TensorType::q5_0>(matrix, row, span));
    case TensorType::q5_1: return action(Span<TensorType::q5_1>(matrix, row, span));
    case TensorType::q4_k: return action(Span<TensorType::q4_k>(matrix, row, span));
    case TensorType::q5_k: return action(Span<TensorType::q5_k>(matrix, row, span));
    default: return action(Span<TensorType::q6_k>(matrix, row, span));
  }
}

struct SliceValues {
  float at[kSliceValues];
};

// A slice of a matrix that holds floats, counted from the start of the row.
__device__ __forceinline__ SliceValues load_floats(const Matrix& matrix, int row, int slice) {
  const Piece* first = matrix.tile(row / kTileRows) + row % kTileRows;
  SliceValues values;
  if (matrix.type == TensorType::f32) {
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const Piece piece = load_weights(first + (4 * slice + p) * kTileRows);
#pragma unroll
      for (int w = 0; w < 4; ++w) values.at[4 * p + w] = __uint_as_float(piece.word[w]);
    }
    return values;
  }
#pragma unroll
  for (int p = 0; p < 2; ++p) {
    const Piece piece = load_weights(first + (2 * slice + p) * kTileRows);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const uint32_t bits = piece.word[i / 2] >> i % 2 * 16;
      values.at[8 * p + i] = matrix.type == TensorType::f16 ? half_to_float(bits) : __uint_as_float(bits << 16);
    }
  }
  return values;
}

constexpr int kQuarterValues = kSpanValues / 4;

// Calls emit(slice, values) for each slice of a row in columns [64 * quarter, 64 * quarter + 64) that the matrix has.
template <class Emit>
__device__ __forceinline__ void dequantize_quarter(const Matrix& matrix, int row, int quarter, const Emit& emit) {
  const int count = min(4, matrix.columns / kSliceValues - 4 * quarter);
  if (count <= 0) return;
  if (matrix.holds_floats()) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < count) emit(4 * quarter + i, load_floats(matrix, row, 4 * quarter + i));
    }
    return;
  }
  struct Quarter {
    Slice slices[4];
  };
  const Quarter chosen = with_span(matrix, row, quarter / 4, [&](const auto& span) -> Quarter {
    switch (quarter % 4) {
      case 0: return {{span.slice(0), span.slice(1), span.slice(2), span.slice(3)}};
      case 1: return {{span.slice(4), span.slice(5), span.slice(6), span.slice(7)}};
      case 2: return {{span.slice(8), span.slice(9), span.slice(10), span.slice(11)}};
      default: return {{span.slice(12), span.slice(13), span.slice(14), span.slice(15)}};
    }
  });
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Slice& slice = chosen.slices[i];
    SliceValues values;
#pragma unroll
    for (int v = 0; v < kSliceValues; ++v) {
      values.at[v] = slice.scale * static_cast<int8_t>(slice.quants.word[v / 4] >> v % 4 * 8) + slice.offset;
    }
    if (i < count) emit(4 * quarter + i, values);
  }
}

}  // namespace apr::cuda
