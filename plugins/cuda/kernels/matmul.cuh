// One block of a matrix product on the tensor cores: 64 weight rows by 64 input rows.
//
// Each warp has 16 of the weight rows. Which column plays which k of an mma does not matter as long as both operands
// agree, so a lane takes eight consecutive columns, one piece, and spends them on two instructions.
#pragma once

#include "plugins/cuda/kernels/formats.cuh"
#include "plugins/cuda/kernels/linear.hpp"

namespace apr::cuda {

// The input rows of a block: entries [first, first + count) of a list of output rows, or of 0, 1, 2... if it is null.
struct RowList {
  const int* outputs;
  int first;
  int count;
  int outputs_per_input;

  __device__ __forceinline__ int output(int i) const { return outputs ? outputs[first + i] : first + i; }
  __device__ __forceinline__ int input(int i) const { return output(i) / outputs_per_input; }
};

// Shuffled so that neither writing a piece of eight rows, nor eight pieces of a row, nor the reads below meet twice
// in one bank of shared memory.
__device__ __forceinline__ Piece& piece_at(Piece (&tile)[kMatmulDepth / 8][kMatmulSide], int piece, int row) {
  return tile[piece][row ^ (piece % 4 * 2 + piece / 4 % 2)];
}

// Two threads to a row, 64 columns each. What the matrix lacks is zero.
__device__ __forceinline__ void stage_weights(const Matrix& matrix, int row, int first_column) {
  auto& weights = shared_memory<MatmulShared>()->weights;
  const int place = thread_index() % kMatmulSide;
  const int half = thread_index() / kMatmulSide;
  if (row >= matrix.rows || first_column + kMatmulDepth > matrix.columns) {
    for (int piece = 8 * half; piece < 8 * half + 8; ++piece) piece_at(weights, piece, place) = {};
  }
  if (row >= matrix.rows) return;
  dequantize_quarter(matrix, row, first_column / kQuarterValues + half, [&](int slice, const SliceValues& values) {
#pragma unroll
    for (int p = 0; p < 2; ++p) {
      Piece piece;
#pragma unroll
      for (int w = 0; w < 4; ++w) piece.word[w] = pack_halves(values.at[8 * p + 2 * w], values.at[8 * p + 2 * w + 1]);
      piece_at(weights, slice % 8 * 2 + p, place) = piece;
    }
  });
}

constexpr int kRowGroups = kMatmulSide / 8;  // an mma takes eight input rows

__device__ __forceinline__ void multiply_staged(float (&sums)[kRowGroups][4], int columns, int rows) {
  MatmulShared& shared = *shared_memory<MatmulShared>();
  const int g = lane_index() / 4;
#pragma unroll
  for (int chunk = 0; chunk < kMatmulDepth / 32; ++chunk) {
    if (32 * chunk >= columns) break;
    const int piece = 4 * chunk + lane_index() % 4;
    const Piece upper = piece_at(shared.weights, piece, 16 * warp_index() + g);
    const Piece lower = piece_at(shared.weights, piece, 16 * warp_index() + g + 8);
#pragma unroll
    for (int group = 0; group < kRowGroups; ++group) {
      if (8 * group < rows) mma_pieces(sums[group], upper, lower, piece_at(shared.inputs, piece, 8 * group + g));
    }
  }
}

// Calls write(output row, weight row, result) for the weight rows of `block`. If `gated`, a block has 32 rows of each
// matrix, placed so that a lane gets the same row of both, and the result is silu(matrix's) * up's.
template <class Write>
__device__ __forceinline__ void multiply_block(const Matrix& matrix, const Matrix& up, bool gated, int block,
                                               const HalfRows& input, const RowList& rows, const Write& write) {
  const auto row_at = [&](int place) {
    return gated ? block * (kMatmulSide / 2) + place / 16 * 8 + place % 8 : block * kMatmulSide + place;
  };
  const Matrix own = gated && thread_index() % 16 >= 8 ? Matrix{up} : Matrix{matrix};

  // Sixteen threads fetch an input row.
  const int row_pieces = matrix.columns / 8;
  const int piece = thread_index() % 16;
  int sources[kRowGroups];
#pragma unroll
  for (int group = 0; group < kRowGroups; ++group) {
    sources[group] = rows.input(min(8 * group + thread_index() / 16, rows.count - 1));
  }

  float sums[kRowGroups][4] = {};
  for (int column = 0; column < matrix.columns; column += kMatmulDepth) {
#pragma unroll
    for (int group = 0; group < kRowGroups; ++group) {
      const int at = column / 8 + piece;
      const bool present = 8 * group < rows.count && at < row_pieces;
      piece_at(shared_memory<MatmulShared>()->inputs, piece, 8 * group + thread_index() / 16) =
          present ? Piece{input.values[int64_t{sources[group]} * row_pieces + at]} : Piece{};
    }
    stage_weights(own, row_at(thread_index() % kMatmulSide), column);
    __syncthreads();
    multiply_staged(sums, matrix.columns - column, rows.count);
    __syncthreads();
  }

  const int row = row_at(16 * warp_index() + lane_index() / 4);
#pragma unroll
  for (int i = 0; i < 2 * kRowGroups; ++i) {
    const int entry = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
    if (entry >= rows.count || row >= matrix.rows) continue;
    const float scale = input.scales[rows.input(entry)];
    const float upper = scale * sums[i / 2][i % 2];
    const float lower = scale * sums[i / 2][i % 2 + 2];
    write(rows.output(entry), row, gated ? silu(upper) * lower : upper);
    if (!gated && row + 8 < matrix.rows) write(rows.output(entry), row + 8, lower);
  }
}

}  // namespace apr::cuda
