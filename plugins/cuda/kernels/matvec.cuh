// The pieces of a matrix-vector kernel. A block quantizes the input into shared memory, each thread takes the dot
// product of one row's span with it, and the spans' sums are added in a fixed order.
#pragma once

#include "plugins/cuda/kernels/formats.cuh"
#include "plugins/cuda/kernels/linear.hpp"

namespace apr::cuda {

__device__ __forceinline__ QuantizedSpan* quantized_input() {
  return reinterpret_cast<QuantizedSpan*>(shared_memory<MatvecShared>() + 1);
}

// Gets the first of a block's weights moving while the block is busy with its input.
__device__ __forceinline__ void prefetch_tiles(const Matrix& matrix, int first, int count) {
  const int pieces = min(count * matrix.tile_pieces, 1024);
  for (int i = thread_index() * 8; i < pieces; i += thread_count() * 8) prefetch(matrix.tile(first) + i);
}

// A slice of the input's first row, times the norm's weights. The norm's division comes last, on the products.
__device__ __forceinline__ SliceValues load_input(const Input& input, int slice, float& squares) {
  SliceValues values;
#pragma unroll
  for (int i = 0; i < kSliceValues; i += 4) {
    const int column = slice * kSliceValues + i;
    const Float4 x = load4(input.values + column);
    const Float4 weight = input.norm ? load4(input.norm + column) : Float4{{1, 1, 1, 1}};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      squares += x.at[j] * x.at[j];
      values.at[i + j] = x.at[j] * weight.at[j];
    }
  }
  return values;
}

// Quantizes a slice into its span's planes, as zeros if the input has ended. Returns the sum of its squares.
template <int kPlanes = 1>
__device__ __forceinline__ float quantize_slice(const Input& input, int slice, QuantizedSpan* planes) {
  constexpr float kLargestQuant = kPlanes == 1 ? 127 : 127 * 256;
  float squares = 0;
  const SliceValues values = slice * kSliceValues < input.columns ? load_input(input, slice, squares) : SliceValues{};
  float largest = 1e-30F;
#pragma unroll
  for (const float value : values.at) largest = fmaxf(largest, fabsf(value));

  const float inverse_scale = kLargestQuant / largest;
  Piece quants[kPlanes] = {};
  int sum = 0;
#pragma unroll
  for (int i = 0; i < kSliceValues; ++i) {
    const int quant = __float2int_rn(values.at[i] * inverse_scale);
    quants[0].word[i / 4] |= static_cast<uint32_t>(quant & 0xff) << i % 4 * 8;
    if constexpr (kPlanes == 2) quants[1].word[i / 4] |= static_cast<uint32_t>((quant + 128) >> 8 & 0xff) << i % 4 * 8;
    sum += quant;
  }
  const float scale = isnan(squares) ? squares : largest * (1 / kLargestQuant);  // rounding must not hide a NaN

#pragma unroll
  for (int plane = 0; plane < kPlanes; ++plane) planes[plane].quants[slice % kSpanSlices] = quants[plane];
  planes->factors[slice % kSpanSlices] = {scale, scale * sum};
  return squares;
}

__device__ __forceinline__ int add_products(const Piece a, const Piece b, int sum) {
#pragma unroll
  for (int w = 0; w < 4; ++w) sum = __dp4a(static_cast<int>(a.word[w]), static_cast<int>(b.word[w]), sum);
  return sum;
}

// One row's span times the same columns of the input. Weights that are floats meet the input unquantized.
template <int kPlanes = 1>
__device__ __forceinline__ float dot_span(const Matrix& matrix, int row, int span, const Input& input,
                                          const QuantizedSpan* planes) {
  if (matrix.holds_floats()) {
    const int end = min((span + 1) * kSpanSlices, matrix.columns / kSliceValues);
    float sum = 0;
    float unused = 0;
#pragma unroll 2
    for (int slice = span * kSpanSlices; slice < end; ++slice) {
      const SliceValues weights = load_floats(matrix, row, slice);
      const SliceValues values = load_input(input, slice, unused);
#pragma unroll
      for (int i = 0; i < kSliceValues; ++i) sum += weights.at[i] * values.at[i];
    }
    return sum;
  }
  return with_span(matrix, row, span, [&](const auto& weights) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kSpanSlices; ++i) {
      const Slice slice = weights.slice(i);
      const QuantizedSpan::Factors factors = planes->factors[i];
      int dot = 0;
      if constexpr (kPlanes == 2) dot = 256 * add_products(slice.quants, planes[1].quants[i], 0);
      dot = add_products(slice.quants, planes->quants[i], dot);
      sum += slice.scale * (factors.scale * dot) + slice.offset * factors.sum;
    }
    return sum;
  });
}

// Computes the block's units. dot(unit, row) is called for each of the tile's eight rows. Ends with a barrier.
template <class Dot>
__device__ __forceinline__ void compute_units(int units, const Dot& dot) {
  for (int i = thread_index(); i < units * kTileRows; i += thread_count()) {
    shared_memory<MatvecShared>()->partial_sums[i / kTileRows][i % kTileRows] = dot(i / kTileRows, i % kTileRows);
  }
  __syncthreads();
}

__device__ __forceinline__ float sum_units(int first, int count, int row) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += shared_memory<MatvecShared>()->partial_sums[first + i][row];
  return sum;
}

// Multiplies up to `max_tiles` tiles by the input's first row, and calls write(row, result) for their rows.
// If `gated`, the result is silu(matrix's) * up's.
template <int kPlanes = 1, class Write>
__device__ __forceinline__ void multiply_tiles(const Matrix& matrix, const Matrix& up, bool gated, int first_tile,
                                               int max_tiles, const Input& input, const Write& write) {
  MatvecShared& shared = *shared_memory<MatvecShared>();
  const int tiles = min(max_tiles, matrix.tiles() - first_tile);
  const int spans = matrix.spans();
  if (tiles <= 0) return;
  prefetch_tiles(matrix, first_tile, tiles);
  if (gated) prefetch_tiles(up, first_tile, tiles);

  float squares = 0;
  for (int slice = thread_index(); slice < spans * kSpanSlices; slice += thread_count()) {
    squares += quantize_slice<kPlanes>(input, slice, quantized_input() + slice / kSpanSlices * kPlanes);
  }
  if (input.norm) offer_to_sum(shared.squares, squares);
  __syncthreads();

  const int units = tiles * spans;
  compute_units(gated ? 2 * units : units, [&](int unit, int row) {
    const Matrix chosen = unit < units ? Matrix{matrix} : Matrix{up};
    const int tile = first_tile + (unit < units ? unit : unit - units) / spans;
    return dot_span<kPlanes>(chosen, tile * kTileRows + row, unit % spans, input,
                             quantized_input() + unit % spans * kPlanes);
  });

  const int rows = min(tiles * kTileRows, matrix.rows - first_tile * kTileRows);
  for (int i = thread_index(); i < rows; i += thread_count()) {
    const float scale = input.norm ? inverse_rms(collect_sum(shared.squares), input.columns, input.epsilon) : 1;
    const int first_unit = i / kTileRows * spans;
    float result = scale * sum_units(first_unit, spans, i % kTileRows);
    if (gated) result = silu(result) * scale * sum_units(units + first_unit, spans, i % kTileRows);
    write(first_tile * kTileRows + i, result);
  }
}

__device__ __forceinline__ Input row_of(const Input& input, int row) {
  return {input.values + int64_t{row} * input.columns, input.columns, input.norm, input.epsilon};
}

}  // namespace apr::cuda
