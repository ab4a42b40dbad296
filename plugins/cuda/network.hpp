// A whole model as device addresses and launches. It owns no device memory, so planning builds one too.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plugins/cuda/blocks.hpp"
#include "plugins/cuda/kernels/top_k.hpp"

namespace apr::cuda {

// How a plugin adds routed experts to what is here.
struct ExpertSupport {
  Fatbin fatbin;
  std::unique_ptr<Block> (*make_block)(const sdk::RoutedExperts& block, const BlockSource& source);
};

// In scratch, with a row for each request.
struct HeadOutput {
  float* logits;
  TopLogits* top;
};

class Network {
 public:
  // Called with a layer and one of APR_BLOCK_*.
  using AfterBlock = std::function<void(uint32_t layer, uint32_t block)>;

  // Without `experts`, a model that has them is refused.
  Network(const sdk::Description& model, const sdk::Config& config, const ExpertSupport* experts,
          WeightLayout& weights);

  static std::vector<Fatbin> fatbins(const ExpertSupport* experts);

  // Leaves the last layer's result in the residual stream.
  void enqueue_layers(Pass& pass, const AfterBlock& after_block = nullptr) const;

  // Answers the first `count` logit requests. The addresses do not depend on `count`.
  HeadOutput enqueue_head(Pass& pass, int count) const;

  // The most that any pass takes, found by dry runs.
  uint64_t scratch_bytes(const sdk::Config& config) const;

 private:
  Matrix embedding_;
  Matrix head_;
  NormedStream output_;
  std::vector<std::unique_ptr<Block>> blocks_;  // each layer's mixer, then its feed-forward block
};

}  // namespace apr::cuda
