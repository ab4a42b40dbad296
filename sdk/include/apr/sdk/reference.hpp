// The plain definition of every block: one token at a time, scalar, in float32 with float64 sums.
// It is what tuned backends are checked against, and the place to read what a block computes.
#pragma once

#include <span>
#include <vector>

#include <apr/sdk/backend.hpp>

namespace apr::sdk {

class ReferenceExecutor final : public Executor {
 public:
  using Vector = std::vector<float>;

  // Where a token is.
  struct Place {
    uint32_t sequence;
    uint32_t position;
    uint32_t snapshot_slot = kNoSlot;
  };

  // The arguments outlive the executor. Weights are read from the mapping as they are needed.
  ReferenceExecutor(const Description& model, const WeightReader& weights, const Config& config);

  // What an executor allocates, and what this one did.
  static Plan plan(const Description& model, const Config& config);
  Memory memory() const;

  void forward(const MicroBatch& batch) override;
  void copy_kv(uint32_t from_sequence, uint32_t to_sequence, uint32_t positions) override;
  void copy_state(uint32_t from_slot, uint32_t to_slot) override;
  void clear_state(uint32_t slot) override;

  // The blocks on their own. The middle two return what they add to the residual stream `x`.
  Vector embed(int32_t token) const;
  Vector mix(const Layer& layer, std::span<const float> x, Place place);
  Vector feed_forward(const Layer& layer, std::span<const float> x) const;
  Vector logits(std::span<const float> x) const;

 private:
  Vector apply(const Attention& block, const Vector& input, Place place);
  Vector apply(const DeltaNet& block, const Vector& input, Place place);
  Vector apply(const Swiglu& block, const Vector& input) const;
  Vector apply(const RoutedExperts& block, const Vector& input) const;

  Vector convolve(const DeltaNet& block, const Vector& input, float* history) const;
  Vector multiply(const Weight& matrix, const Vector& input, const Weight& bias = {}) const;
  Vector normed(std::span<const float> x, const Weight& scale) const;
  Vector positioned(std::span<const float> head, const Weight& norm, uint32_t position) const;
  float* kv_at(uint32_t sequence, uint32_t position, uint32_t cache_index);
  float* state_at(uint32_t slot, uint32_t state_index);

  const Description& model_;
  const WeightReader& weights_;
  const Config& config_;
  Vector frequencies_;
  Vector kv_;     // [sequence][position][attention layer][key, value][kv_width]
  Vector state_;  // [slot][delta-net layer][history, then matrices]
};

}  // namespace apr::sdk
