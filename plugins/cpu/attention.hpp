#pragma once

#include <vector>

#include "cpu/worker.hpp"

namespace apr::cpu {

// The attention layers of a session: their KV cache, in f16, and their workspace.
class AttentionLayers {
 public:
  AttentionLayers(const sdk::Description& model, const sdk::Config& config, sdk::Arena& arena);

  static uint64_t kv_bytes_per_token(const sdk::Description& model);

  // Works out what all layers share for this micro-batch.
  void begin(Worker& worker, const sdk::MicroBatch& batch);

  // Adds the block's result to the residual stream.
  void run(Worker& worker, const sdk::Attention& block, const Activations& input, Rows stream);

  void copy_kv(uint32_t from_sequence, uint32_t to_sequence, uint32_t positions);

 private:
  struct Place {
    uint32_t sequence;
    uint32_t position;
    uint32_t first_partial;  // a row's attention is in one or more parts, each for a range of positions
    uint32_t partial_count;
  };

  // Some rows of one sequence against a range of its positions. It runs once for each group of heads.
  struct Task {
    uint32_t first_row;
    uint32_t row_count;
    uint32_t part;
    uint32_t begin;
    uint32_t end;
  };

  void plan_tasks(const sdk::Segment& segment, uint32_t& partials);
  void position_head(const Worker& worker, float* head, const sdk::Weight& norm, uint32_t row) const;
  void store_row(const Worker& worker, const sdk::Attention& block, uint32_t row);
  void attend(const Worker& worker, const sdk::Attention& block, const Task& task, uint32_t kv_head,
              uint32_t first_head);
  void merge_row(const Worker& worker, const sdk::Attention& block, uint32_t row);

  float* query_of(const sdk::Attention& block, uint32_t row, uint32_t head) const;
  sdk::Half* keys_of(uint32_t sequence, uint32_t cache_index, uint32_t kv_head) const;
  sdk::Half* values_of(uint32_t sequence, uint32_t cache_index, uint32_t kv_head) const;

  sdk::AttentionShape shape_;
  uint32_t layer_count_;
  uint32_t group_;           // query heads to a KV head
  uint32_t heads_per_task_;  // all of a group, so that its KV is read once, unless there are too many
  uint32_t padded_width_;
  size_t key_halves_;  // of one head of one sequence, and its values' after them
  size_t head_halves_;
  sdk::Half* cache_;  // [sequence][layer][kv head][keys, values]

  Rows queries_, keys_, values_;
  Rows rotations_;  // the cosine of each pair's angle, then the sines
  Rows partials_;   // [partial * heads + head], as AttentionRange::Query::out
  Activations mixed_;
  std::vector<Place> places_;  // of each row
  std::vector<Task> tasks_;
};

}  // namespace apr::cpu
