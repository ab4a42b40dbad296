#include <apr/sdk/description.hpp>

namespace apr::sdk {
namespace {

template <class... Weights>
uint64_t total(const Weights&... weights) {
  return (weights.bytes() + ...);
}

uint64_t bytes_read(const Attention& block) {
  return total(block.query, block.key, block.value, block.output, block.query_bias, block.key_bias, block.value_bias,
               block.query_norm, block.key_norm);
}

uint64_t bytes_read(const DeltaNet& block) {
  return total(block.qkv, block.gate, block.output, block.conv, block.alpha, block.beta, block.alpha_bias,
               block.decay_rate, block.output_norm);
}

uint64_t bytes_read(const Swiglu& block) { return total(block.gate, block.up, block.down); }

uint64_t bytes_read(const RoutedExperts& block) {
  return total(block.router, block.shared_gate) + bytes_read(block.experts) / block.router.rows * block.used +
         (block.shared ? bytes_read(*block.shared) : 0);
}

}  // namespace

uint64_t Description::weight_bytes_per_token() const {
  const auto of_block = [](const auto& block) { return bytes_read(block); };
  uint64_t bytes = embedding.row_bytes() + total(output_norm, head);
  for (const Layer& layer : layers) {
    bytes += total(layer.mixer_norm, layer.feed_forward_norm) + std::visit(of_block, layer.mixer) +
             std::visit(of_block, layer.feed_forward);
  }
  return bytes;
}

}  // namespace apr::sdk
