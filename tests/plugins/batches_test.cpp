// Steps that mix long and short runs, which a backend may give to different kernels, and top-k at a real size.

#include <apr/sdk/executor.hpp>

#include "tests/plugins/plugin_under_test.hpp"

namespace apr::test {
namespace {

constexpr double kTolerance = 0.005;  // the weights are F32
constexpr const char* kNarrow = "quant=F32 hidden=64 ffn=64 heads=2 kv_heads=1 head_dim=64 ";

class Batches : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!claims(GetParam())) GTEST_SKIP() << "the plugin does not claim it";
  }

  static std::string narrow() {
    return kNarrow +
           std::string(GetParam() == "qwen35" ? "linear_dim=32" : "linear_dim=32 expert_ffn=64 shared_ffn=32");
  }
};

TEST_P(Batches, RaggedStepsWithRollbacksGiveEachSequenceItsOwnLogits) {
  constexpr uint32_t kSequences = 4;
  constexpr uint32_t kContext = 150;
  const TinyModel model(GetParam(), narrow());
  BackendRig rig(plugin_under_test(), model,
                 {.context_length = kContext, .sequence_count = kSequences, .max_tentative = 2, .batch_tokens = 200});
  const uint32_t width = rig.plan.limits.vocabulary_size;

  // Each sequence is the same text with another first token, run alone for comparison.
  std::vector<std::vector<Token>> texts(kSequences, random_tokens(kContext));
  std::vector<std::vector<Row>> alone;
  for (uint32_t s = 0; s < kSequences; ++s) {
    texts[s][0] = static_cast<Token>(s);
    alone.push_back(rig.feed(s, std::span(texts[s]).first(s == 0 ? kContext : 50)));
    rig.session.truncate(s, 0);
  }

  const uint32_t steps[][kSequences] = {{130, 2, 11, 0}, {1, 34, 1, 19}, {1, 1, 1, 1}, {3, 0, 2, 3}, {9, 1, 0, 2}};
  uint32_t lengths[kSequences] = {};
  for (const auto& counts : steps) {
    std::vector<apr_run> runs;
    std::vector<Row> logits(kSequences, Row(width));
    for (uint32_t s = kSequences; s-- > 0;) {
      if (counts[s] == 0) continue;
      runs.push_back({.sequence = s,
                      .tokens = &texts[s][lengths[s]],
                      .token_count = counts[s],
                      .tentative_count = counts[s] > 2 ? 2U : 0U,
                      .output = APR_OUTPUT_LOGITS,
                      .output_rows = 1,
                      .logits = logits[s].data()});
    }
    rig.session.step(runs);
    for (const apr_run& run : runs) {
      uint32_t& length = lengths[run.sequence];
      length += run.token_count;
      EXPECT_LT(relative_error(logits[run.sequence], alone[run.sequence][length - 1]), kTolerance)
          << "sequence " << run.sequence << " at " << length;
      length -= run.tentative_count;
      ASSERT_EQ(rig.session.truncate(run.sequence, length), length);
    }
  }
}

TEST_P(Batches, TopKOfALargeVocabularyIsExact) {
  const TinyModel model(GetParam(), narrow() + " vocab=20011");
  BackendRig rig(plugin_under_test(), model, {.context_length = 1});
  const std::vector<Token> token = random_tokens(1);
  const Row logits = rig.feed(0, token)[0];
  for (const uint32_t k : {1U, 40U, std::min(rig.plan.limits.max_top_k, 1000U)}) {
    struct Top {
      Row logits;
      std::vector<Token> ids;
      float log_sum_exp;
    };
    Top expected = {Row(k), std::vector<Token>(k)};
    Top actual = expected;
    sdk::write_output(logits, {0, k, expected.logits.data(), expected.ids.data(), &expected.log_sum_exp});
    apr_run run{.tokens = token.data(),
                .token_count = 1,
                .output = APR_OUTPUT_TOP_K,
                .output_rows = 1,
                .top_k = k,
                .logits = actual.logits.data(),
                .top_ids = actual.ids.data(),
                .log_sum_exp = &actual.log_sum_exp};
    rig.session.truncate(0, 0);
    rig.session.step({&run, 1});
    EXPECT_EQ(actual.ids, expected.ids);
    EXPECT_EQ(actual.logits, expected.logits);
    EXPECT_NEAR(actual.log_sum_exp, expected.log_sum_exp, 1e-4);
  }
}

INSTANTIATE_TEST_SUITE_P(Backend, Batches, testing::Values("qwen35", "qwen35moe"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace apr::test
