#include "plugins/cuda/blocks.hpp"
#include "plugins/cuda/projection.hpp"

namespace apr::cuda {
namespace {

class SwigluBlock final : public Block {
 public:
  SwigluBlock(const sdk::Swiglu& block, const BlockSource& source)
      : stream_(source.model, source.norm), matrices_(SwigluMatrices::place(block, source.weights)) {}

  void enqueue(Pass& pass) const override {
    matrices_.enqueue(pass, stream_.in(pass), Finish::add, pass.memory.stream);
  }

 private:
  NormedStream stream_;
  SwigluMatrices matrices_;
};

}  // namespace

SwigluMatrices SwigluMatrices::place(const sdk::Swiglu& block, WeightLayout& weights) {
  return {weights.matrix(block.gate), weights.matrix(block.up), weights.matrix(block.down)};
}

void SwigluMatrices::enqueue(Pass& pass, const Input& input, Finish finish, float* output) const {
  auto* hidden = pass.scratch.take<float>(pass.rows, gate.rows);
  project(pass, input, {{gate}, {up}}, Finish::swiglu, hidden);
  project(pass, {hidden, gate.rows}, {{down}}, finish, output);
}

std::unique_ptr<Block> make_block(const sdk::Swiglu& block, const BlockSource& source) {
  return std::make_unique<SwigluBlock>(block, source);
}

}  // namespace apr::cuda
