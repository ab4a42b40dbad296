// A panel of quantized weights times int8 activations.
#pragma once

#include "cpu/kernels/formats.hpp"
#include "cpu/kernels/kernels.hpp"

namespace apr::cpu::APR_ISA {

// Inputs that share each load of the weights. Their int16 sums take half of the registers.
inline constexpr int kInputsAtOnce = 8 / kParts;

#define APR_FOR_INPUTS_AND_PARTS(i, part) \
  APR_UNROLL for (int i = 0; (i) < kInputs; ++(i)) APR_UNROLL for (int part = 0; (part) < kParts; ++(part))

APR_INLINE void add_to_tile(float* tile, int input, int part, Floats values) {
  float* sums = tile + input * kPanelRows + part * kLanes;
  store(sums, load_floats(sums) + values);
}

// Adds kSteps steps to int16 sums. The weights start at `first_step` of their block, the inputs at `first_value`.
template <int kSteps, bool kSigned, int kInputs, class Weights>
APR_INLINE void sum_steps(const Weights& weights, int first_step, const Chunk* const* x, int first_value,
                          Pairs (&sums)[kInputs][kParts]) {
  APR_UNROLL for (int step = 0; step < kSteps; ++step) {
    Words quants[kParts];
    APR_UNROLL for (int part = 0; part < kParts; ++part) quants[part] = weights.quants(first_step + step, part);
    APR_FOR_INPUTS_AND_PARTS (i, part) {
      const Words inputs = splat_word(x[i]->quants + first_value + 4 * step);
      sums[i][part] += kSigned ? dot_signed_bytes(quants[part], inputs) : dot_bytes(quants[part], inputs);
      settle(sums[i][part]);
    }
  }
}

// A block of 32 against group `group` of each input's chunk.
template <class Format, int kInputs, class Weights>
APR_INLINE void add_small_block(const Weights& weights, const Chunk* const* x, int group, float* tile) {
  Ints totals[kInputs][kParts] = {};
  APR_UNROLL for (int step = 0; step < 8; step += Format::kStepsPerSum) {
    Pairs sums[kInputs][kParts] = {};
    sum_steps<Format::kStepsPerSum, Format::kSigned>(weights, step, x, 32 * group + 4 * step, sums);
    APR_FOR_INPUTS_AND_PARTS (i, part) {
      totals[i][part] += dot_pairs(sums[i][part], Pairs{} + 1);
      settle(totals[i][part]);
    }
  }
  APR_FOR_INPUTS_AND_PARTS (i, part) {
    Floats values = to_floats(totals[i][part]) * (weights.scale(part) * x[i]->scales[group]);
    if constexpr (!Format::kSigned) values += weights.offset(part) * x[i]->sums[group];
    add_to_tile(tile, i, part, values);
  }
}

// One int16 sum of a block of 256, times its group's scale.
template <class Format, int kInputs, class Weights>
APR_INLINE void add_group(const Weights& weights, int step, const Chunk* const* x, Ints (&totals)[kInputs][kParts]) {
  Pairs sums[kInputs][kParts] = {};
  if constexpr (Format::kCentred)
    APR_FOR_INPUTS_AND_PARTS (i, part) sums[i][part] = Pairs(splat_word(x[i]->centring[step / 4]));
  sum_steps<Format::kStepsPerSum, false>(weights, step, x, 4 * step, sums);
  APR_FOR_INPUTS_AND_PARTS (i, part)
    totals[i][part] += dot_pairs(sums[i][part], weights.group_scale(step / Format::kStepsPerScale, part));
}

// A block of 256 against each input's whole chunk.
template <class Format, int kInputs, class Weights>
APR_INLINE void add_large_block(const Weights& weights, const Chunk* const* x, float* tile) {
  Ints totals[kInputs][kParts] = {};
  if constexpr (requires { weights.block; }) {
    // Straight from memory: unrolled, so that every shift is a constant.
    APR_UNROLL for (int step = 0; step < 64; step += Format::kStepsPerSum) {
      constexpr size_t kShare = sizeof weights.block / 64 * Format::kStepsPerSum;
      prefetch_ahead<kShare>(reinterpret_cast<const std::byte*>(&weights.block) + step / Format::kStepsPerSum * kShare);
      add_group<Format>(weights, step, x, totals);
      APR_FOR_INPUTS_AND_PARTS (i, part) settle(totals[i][part]);
    }
  } else {
    _Pragma("GCC unroll 1") for (int step = 0; step < 64; step += Format::kStepsPerSum)
        add_group<Format>(weights, step, x, totals);
  }
  APR_FOR_INPUTS_AND_PARTS (i, part) {
    Floats values = to_floats(totals[i][part]) * weights.scale(part);
    if constexpr (!Format::kCentred) {
      Ints minimums{};
      APR_UNROLL for (int pair = 0; pair < 4; ++pair) {
        minimums += dot_pairs(weights.group_minimums(pair, part), Pairs(splat_word(x[i]->quant_sums + 2 * pair)));
      }
      values -= to_floats(minimums) * weights.minimum_scale(part);
    }
    add_to_tile(tile, i, part, values * x[i]->scales[0]);
  }
}

#undef APR_FOR_INPUTS_AND_PARTS

// Decode: each weight is used once, so it goes from memory to a register and no further.
template <class Format>
void multiply_one(const PanelProduct& product) {
  const auto* blocks = reinterpret_cast<const typename Format::Stored*>(product.panel);
  float tile[kPanelRows] = {};
  for (uint32_t index = 0; index < product.columns / Format::kValues; ++index) {
    const Chunk* x = product.inputs[0].chunks + index * Format::kValues / kChunkValues;
    if constexpr (Format::kValues == kChunkValues) {
      add_large_block<Format, 1>(Format{blocks[index]}, &x, tile);
    } else {
      prefetch_ahead<sizeof *blocks>(blocks + index);
      add_small_block<Format, 1>(Format{blocks[index]}, &x, index % 8, tile);
    }
  }
  __builtin_memcpy(product.tile, tile, sizeof tile);
}

// Prefill: 256 columns at a time are decoded into the first-level cache, and every input passes by them.
template <class Format>
void multiply_many(const PanelProduct& product) {
  constexpr uint32_t kBlocksPerChunk = kChunkValues / Format::kValues;
  const auto* blocks = reinterpret_cast<const typename Format::Stored*>(product.panel);
  const uint32_t block_count = product.columns / Format::kValues;
  __builtin_memset(product.tile, 0, product.input_count * kPanelRows * sizeof(float));

  Decoded<Format> decoded[kBlocksPerChunk];
  for (uint32_t first_block = 0; first_block < block_count; first_block += kBlocksPerChunk) {
    const uint32_t count = minimum(kBlocksPerChunk, block_count - first_block);
    for (uint32_t i = 0; i < count; ++i) {
      prefetch_ahead<sizeof *blocks>(blocks + first_block + i);
      decoded[i].decode({blocks[first_block + i]});
    }
    for_each_run<kInputsAtOnce>(product.input_count, [&]<int kInputs>(uint32_t first, Count<kInputs>) {
      const Chunk* x[kInputs];
      APR_UNROLL for (int i = 0; i < kInputs; ++i) x[i] =
          product.inputs[first + i].chunks + first_block / kBlocksPerChunk;
      float* tile = product.tile + first * kPanelRows;
      if constexpr (Format::kValues == kChunkValues) {
        add_large_block<Format, kInputs>(decoded[0], x, tile);
      } else {
        for (uint32_t i = 0; i < count; ++i) add_small_block<Format, kInputs>(decoded[i], x, i, tile);
      }
    });
  }
}

template <class Format>
void multiply_quantized(const PanelProduct& product) {
  product.input_count == 1 ? multiply_one<Format>(product) : multiply_many<Format>(product);
}

}  // namespace apr::cpu::APR_ISA
