// The blocks of dense and hybrid models. Making one places its weights, and throws APR_UNSUPPORTED for a shape that
// the kernels do not have.
#pragma once

#include <memory>

#include "plugins/cuda/pass.hpp"
#include "plugins/cuda/weights.hpp"

namespace apr::cuda {

// What a block is made from, beside its own description.
struct BlockSource {
  const sdk::Description& model;
  const sdk::Config& config;
  WeightLayout& weights;
  const float* norm;         // of the block's input
  const float* frequencies;  // of the model's RoPE
};

// The residual stream as a block reads it.
class NormedStream {
 public:
  NormedStream(const sdk::Description& model, const float* norm)
      : input_{.columns = static_cast<int>(model.width), .norm = norm, .epsilon = model.norm_epsilon} {}

  Input in(const Pass& pass) const { return {pass.memory.stream, input_.columns, input_.norm, input_.epsilon}; }

 private:
  Input input_;
};

std::unique_ptr<Block> make_block(const sdk::Attention& block, const BlockSource& source);
std::unique_ptr<Block> make_block(const sdk::DeltaNet& block, const BlockSource& source);
std::unique_ptr<Block> make_block(const sdk::Swiglu& block, const BlockSource& source);

// The three matrices of a dense feed-forward block, or of a stack of experts.
struct SwigluMatrices {
  Matrix gate, up, down;

  static SwigluMatrices place(const sdk::Swiglu& block, WeightLayout& weights);
  void enqueue(Pass& pass, const Input& input, Finish finish, float* output) const;
};

}  // namespace apr::cuda
