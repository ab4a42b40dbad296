// A warp's attention over a range of the cache, on the tensor cores, with a running softmax.
//
// Keys and values go from global memory straight into mma fragments, 16 bytes at a time. That works because the order
// of a head's values is free: in q . k as long as both agree, and in the output as long as it is undone on the way out.
#pragma once

#include "plugins/cuda/kernels/attention.hpp"
#include "plugins/cuda/kernels/common.cuh"

namespace apr::cuda {

constexpr float kNoScore = -1e30F;  // finite, so that the difference of two is not NaN

struct Query {
  const Piece* values;
  int position;  // the last that it sees
};

// The warp has 8 * kQueries queries. The four lanes of group g hold query g and, if there are two, query g + 8.
template <int kWidth, int kQueries>
class FlashAttention {
 public:
  __device__ __forceinline__ FlashAttention(const AttentionLayer& layer, int sequence, int kv_head)
      : keys_(layer.keys + layer.cache_offset(sequence, kv_head)),
        values_(layer.values + layer.cache_offset(sequence, kv_head)),
        head_pieces_(layer.head_pieces()),
        scale_(rsqrtf(layer.head_width)) {}

  // `begin` is a multiple of kAttentionStep, and so is `end` unless no query sees past it.
  __device__ __forceinline__ void attend(const Query (&queries)[kQueries], int begin, int end) {
#pragma unroll 1
    for (int first = begin; first < end; first += 8 * kKeyGroups) {
      float scores[kKeyGroups][4] = {};
      add_scores(scores, queries, first, end);
#pragma unroll
      for (int q = 0; q < kQueries; ++q) exponentiate(scores, q, queries[q].position - first);
      add_values(scores, first, end);
    }
#pragma unroll
    for (int q = 0; q < kQueries; ++q) softmax_[q].sum = warp_sum<4>(softmax_[q].sum);
  }

  __device__ __forceinline__ SoftmaxPart softmax(int q) const { return softmax_[q]; }

  // Calls write(index, four values) for this lane's share of a query's output, not yet divided by the softmax's sum.
  template <class Write>
  __device__ __forceinline__ void write_output(int q, const Write& write) const {
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const int odd = i / 2 % 2;
      const int piece = i / 4 * 8 + lane_index() % 4 * 2 + odd;
      const int tile = i / 4 * 8 + i % 2 * 4;
      const int at = 2 * q + odd;
      const Float4 four = {{output_[tile][at], output_[tile + 1][at], output_[tile + 2][at], output_[tile + 3][at]}};
      if (piece < head_pieces_) write(8 * piece + i % 2 * 4, four);
    }
  }

 private:
  // Of eight positions, in one round. The widest heads have no registers for a whole step.
  static constexpr int kKeyGroups = kAttentionStep / (kWidth > 128 ? 16 : 8);

  __device__ __forceinline__ Piece load(const Piece* head, int piece) const {
    return piece < head_pieces_ ? Piece{head[piece]} : Piece{};
  }

  // The cache past `end` may hold anything, even NaN, so the last position is read in its place and gets no weight.
  __device__ __forceinline__ const Piece* head_at(const Piece* cache, int position, int end) const {
    return cache + min(position, end - 1) * head_pieces_;
  }

  __device__ __forceinline__ void add_scores(float (&scores)[kKeyGroups][4], const Query (&queries)[kQueries],
                                             int first, int end) const {
#pragma unroll 4
    for (int chunk = 0; chunk < kWidth / 32; ++chunk) {
      const int piece = 4 * chunk + lane_index() % 4;
      const Piece upper = load(queries[0].values, piece);
      const Piece lower = kQueries == 2 ? load(queries[kQueries - 1].values, piece) : Piece{};
#pragma unroll
      for (int group = 0; group < kKeyGroups; ++group) {
        mma_pieces(scores[group], upper, lower, load(head_at(keys_, first + 8 * group + lane_index() / 4, end), piece));
      }
    }
  }

  // Turns query q's scores into weights, and brings what has been summed so far to the same largest score.
  __device__ __forceinline__ void exponentiate(float (&scores)[kKeyGroups][4], int q, int last_seen) {
    float largest = softmax_[q].largest;
#pragma unroll
    for (int i = 0; i < 2 * kKeyGroups; ++i) {
      float& score = scores[i / 2][2 * q + i % 2];
      score = i / 2 * 8 + lane_index() % 4 * 2 + i % 2 <= last_seen ? score * scale_ : -INFINITY;
      largest = fmaxf(largest, score);
    }
    largest = warp_max<4>(largest);
    const float correction = __expf(softmax_[q].largest - largest);
    softmax_[q] = {largest, softmax_[q].sum * correction};
#pragma unroll
    for (int i = 0; i < 2 * kKeyGroups; ++i) {
      float& score = scores[i / 2][2 * q + i % 2];
      score = __expf(score - largest);
      softmax_[q].sum += score;
    }
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i) output_[i / 2][2 * q + i % 2] *= correction;
  }

  // Output tile 8c + j takes value j of pieces 8c to 8c + 7 as its eight columns.
  __device__ __forceinline__ void add_values(const float (&weights)[kKeyGroups][4], int first, int end) {
#pragma unroll
    for (int group = 0; group < kKeyGroups; group += 2) {
      const uint32_t a[4] = {pack_halves(weights[group][0], weights[group][1]),
                             pack_halves(weights[group][2], weights[group][3]),
                             pack_halves(weights[group + 1][0], weights[group + 1][1]),
                             pack_halves(weights[group + 1][2], weights[group + 1][3])};
      const int position = first + 8 * group + lane_index() % 4 * 2;
#pragma unroll
      for (int chunk = 0; chunk < kWidth / 64; ++chunk) {
        Piece v[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          v[i] = load(head_at(values_, position + i / 2 * 8 + i % 2, end), 8 * chunk + lane_index() / 4);
        }
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          const uint32_t halves = j % 2 ? 0x7632 : 0x5410;  // the upper ones of two words, or the lower ones
          mma(output_[8 * chunk + j], a,
              {__byte_perm(v[0].word[j / 2], v[1].word[j / 2], halves),
               __byte_perm(v[2].word[j / 2], v[3].word[j / 2], halves)});
        }
      }
    }
  }

  const Piece* keys_;
  const Piece* values_;
  int head_pieces_;
  float scale_;
  SoftmaxPart softmax_[2] = {{kNoScore, 0}, {kNoScore, 0}};
  float output_[kWidth / 8][4] = {};
};

}  // namespace apr::cuda
