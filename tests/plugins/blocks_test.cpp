// Each block of a tuned backend against the reference executor's, on the same input. Whole-model logits can hide a
// real mistake in quantization noise; one block cannot.

#include <map>

#include <apr/sdk/reference.hpp>

#include "tests/plugins/plugin_under_test.hpp"

namespace apr::test {
namespace {

// Of a block's results over all tokens; one wholly wrong token of 19 would give 0.2 or more. A block rounds its
// activations to int8 twice, by about 1% each, and a softmax magnifies that. Float weights leave only f16 rounding.
constexpr double kQuantizedTolerance = 0.04;
constexpr double kFloatTolerance = 0.004;

struct Case {
  std::string architecture;
  std::string settings;
  uint32_t tokens = 19;
};

std::ostream& operator<<(std::ostream& out, const Case& each) {
  return out << each.architecture << ' ' << each.settings;
}

// The residual stream after each block, by layer and block, a row for each token.
using Streams = std::map<std::pair<uint32_t, uint32_t>, std::vector<Row>>;

void record(void* streams, uint32_t layer, uint32_t block, const float* stream, uint32_t rows, uint32_t width) {
  for (uint32_t row = 0; row < rows; ++row, stream += width) {
    (*static_cast<Streams*>(streams))[{layer, block}].emplace_back(stream, stream + width);
  }
}

Row minus(Row after, const Row& before) {
  for (size_t i = 0; i < after.size(); ++i) after[i] -= before[i];
  return after;
}

class Blocks : public testing::TestWithParam<Case> {};

TEST_P(Blocks, MatchTheReferenceInPrefillAndDecode) {
  const Case& param = GetParam();
  if (!claims(param.architecture)) GTEST_SKIP() << "the plugin does not claim it";
  const TinyModel model(param.architecture, param.settings);
  const std::vector<Token> tokens = random_tokens(param.tokens);
  BackendRig rig(plugin_under_test(), model, {.context_length = param.tokens});
  Streams streams;
  ASSERT_TRUE(rig.session.set_tap(record, &streams));
  std::vector<Row> logits = rig.feed(0, std::span(tokens).first(tokens.size() - 5));
  for (Row& row : rig.feed(0, std::span(tokens).last(5).first(3))) logits.push_back(std::move(row));
  for (const Token& token : std::span(tokens).last(2)) logits.push_back(rig.feed(0, {&token, 1})[0]);

  const ModelView view(*model.file);
  const sdk::Description description = sdk::describe(view.source());
  const sdk::WeightReader weights(view.weights());
  const sdk::Config config{.context_length = param.tokens, .sequence_count = 1};
  sdk::ReferenceExecutor reference(description, weights, config);
  const bool quantized = sdk::find_layout(description.head.type)->block_values > 1;
  const double tolerance = quantized ? kQuantizedTolerance : kFloatTolerance;

  std::map<std::string, std::pair<Row, Row>> results;  // by block: the plugin's and the reference's, token after token
  const auto compare = [&](const std::string& block, const Row& actual, const Row& expected) {
    std::ranges::copy(actual, std::back_inserter(results[block].first));
    std::ranges::copy(expected, std::back_inserter(results[block].second));
  };
  for (uint32_t position = 0; position < tokens.size(); ++position) {
    Row x = streams[{0, APR_BLOCK_EMBEDDING}].at(position);
    ASSERT_LT(relative_error(x, reference.embed(tokens[position])), 1e-6);
    // A long prefill must not drown the last tokens, which take other kernels.
    const std::string when = position + 19 < tokens.size() ? ", early" : "";
    for (uint32_t index = 0; index < description.layers.size(); ++index) {
      const sdk::Layer& layer = description.layers[index];
      const Row mixed = streams[{index, APR_BLOCK_MIXER}].at(position);
      compare("mixer " + std::to_string(index) + when, minus(mixed, x), reference.mix(layer, x, {0, position}));
      x = streams[{index, APR_BLOCK_FEED_FORWARD}].at(position);
      compare("feed-forward " + std::to_string(index) + when, minus(x, mixed), reference.feed_forward(layer, mixed));
    }
    compare("head" + when, logits[position], reference.logits(x));
  }
  for (const auto& [block, both] : results) EXPECT_LT(relative_error(both.first, both.second), tolerance) << block;
}

std::vector<Case> cases() {
  std::vector<Case> all;
  for (const char* architecture : {"llama", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"}) {
    all.push_back({architecture, "quant=F32", 9});
    all.push_back({architecture, "quant=Q4_K_M", 9});
  }
  for (const std::string type : {"F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"}) {
    // Rows that are no multiple of 256 where the type allows, and a vocabulary that fills no tile.
    const std::string sizes = type.ends_with('K') ? " hidden=512" : " hidden=352 ffn=96 expert_ffn=96";
    all.push_back({"llama", "layers=1 vocab=523 quant=" + type + sizes});
    all.push_back({"qwen3moe", "layers=1 quant=" + type + sizes, 9});
  }
  all.push_back({"qwen35moe", "fused_experts=1 mtp_layers=1 quant=F16", 9});
  // Past the lengths at which attention is tiled and split, with seven query heads to a KV head.
  all.push_back({"qwen2", "layers=1 hidden=448 heads=7 kv_heads=1 ffn=32 quant=F16", 300});
  return all;
}

INSTANTIATE_TEST_SUITE_P(Backend, Blocks, testing::ValuesIn(cases()));

}  // namespace
}  // namespace apr::test
