// The promises of the ABI about steps and sequences: however a sequence got its tokens, its logits are a fresh run's.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/plugins/plugin_under_test.hpp"

namespace apr::test {
namespace {

// The weights are F32, so two ways to the same logits differ only by the order of sums and by f16 rounding.
// A wrong or missing token of context moves them by a hundred times more.
constexpr double kTolerance = 0.005;

class Sequences : public testing::TestWithParam<std::string> {
 protected:
  static constexpr uint32_t kContext = 13;

  void SetUp() override {
    if (!claims(GetParam())) GTEST_SKIP() << "the plugin does not claim it";
    model.emplace(GetParam(), "quant=F32 hidden=64 ffn=64 expert_ffn=64" +
                                  std::string(GetParam() == "qwen35moe" ? " shared_ffn=64" : ""));
    fresh = BackendRig(plugin_under_test(), *model, {.context_length = kContext}).feed(0, tokens);
    rig.emplace(plugin_under_test(), *model,
                SessionConfig{.context_length = kContext,
                              .sequence_count = 3,
                              .checkpoint_count = 2,
                              .max_tentative = 3,
                              .batch_tokens = 4});
  }

  std::span<const Token> range(size_t begin, size_t end) const { return std::span(tokens).subspan(begin, end - begin); }
  bool recurrent() const { return rig->plan.limits.is_recurrent != 0; }

  // Feeds the rest of `tokens` to a sequence that should hold the first `length`.
  void expect_holds(uint32_t sequence, uint32_t length) {
    EXPECT_EQ(rig->session.probe(sequence, kContext), length);
    const std::vector<Row> rows = rig->feed(sequence, range(length, kContext));
    for (size_t i = 0; i < rows.size(); ++i)
      EXPECT_LT(relative_error(rows[i], fresh[length + i]), kTolerance) << "row " << i;
  }

  const std::vector<Token> tokens = random_tokens(kContext, 1);
  const std::vector<Token> others = random_tokens(kContext, 2);
  std::optional<TinyModel> model;
  std::optional<BackendRig> rig;
  std::vector<Row> fresh;
};

TEST_P(Sequences, SplitAndWholePrefillAgreeUpToTheLastPosition) {
  rig->feed(0, range(0, 1));
  rig->feed(0, range(1, 7));
  expect_holds(0, 7);
  EXPECT_TRUE(fails_with(ErrorKind::inference_failed, {"13"}, [&] { rig->feed(0, range(0, 1)); }));
}

TEST_P(Sequences, RunsInOneStepDoNotAffectEachOther) {
  rig->feed(2, range(0, 5));
  const uint32_t width = rig->plan.limits.vocabulary_size;
  Row decoded(width);
  Row prefilled(size_t{2} * width);
  apr_run runs[] = {{.sequence = 2,
                     .tokens = &tokens[5],
                     .token_count = 1,
                     .output = APR_OUTPUT_LOGITS,
                     .output_rows = 1,
                     .logits = decoded.data()},
                    {.sequence = 0, .tokens = others.data(), .token_count = 5},
                    {.sequence = 1,
                     .tokens = tokens.data(),
                     .token_count = 9,
                     .output = APR_OUTPUT_LOGITS,
                     .output_rows = 2,
                     .logits = prefilled.data()}};
  rig->session.step(runs);
  EXPECT_LT(relative_error(decoded, fresh[5]), kTolerance);
  EXPECT_LT(relative_error(std::span(prefilled).first(width), fresh[7]), kTolerance);
  EXPECT_LT(relative_error(std::span(prefilled).last(width), fresh[8]), kTolerance);
  expect_holds(1, 9);
}

TEST_P(Sequences, TopKIsTheLargestLogitsWithTheLogSumExp) {
  constexpr uint32_t kTop = 7;
  float top[2][kTop];
  Token ids[2][kTop];
  float log_sum_exp[2];
  apr_run run{.tokens = tokens.data(),
              .token_count = 5,
              .output = APR_OUTPUT_TOP_K,
              .output_rows = 2,
              .top_k = kTop,
              .logits = top[0],
              .top_ids = ids[0],
              .log_sum_exp = log_sum_exp};
  rig->session.step({&run, 1});
  for (size_t row = 0; row < 2; ++row) {
    Row sorted = fresh[3 + row];
    std::ranges::sort(sorted, std::greater{});
    for (uint32_t i = 0; i < kTop; ++i) {
      EXPECT_NEAR(top[row][i], sorted[i], 0.02);
      EXPECT_NEAR(top[row][i], fresh[3 + row][ids[row][i]], 0.02);
    }
    const double sum = std::accumulate(sorted.begin(), sorted.end(), 0.0,
                                       [](double total, double logit) { return total + std::exp(logit); });
    EXPECT_NEAR(log_sum_exp[row], std::log(sum), 0.02);
  }
}

TEST_P(Sequences, TruncateAndForkReturnToTheLongestPrefixThatTheyCan) {
  rig->feed(0, range(0, 3));
  ASSERT_TRUE(rig->session.save_checkpoint(0));
  rig->feed(0, range(3, 6));
  rig->feed(0, std::span(others).first(4));
  rig->feed(1, others);

  const uint32_t reachable = recurrent() ? 3 : 6;
  EXPECT_EQ(rig->session.probe(0, 6), reachable);
  EXPECT_EQ(rig->session.probe(0, 2), recurrent() ? 0 : 2);
  EXPECT_EQ(rig->session.fork(0, 1, 6), reachable);
  expect_holds(1, reachable);
  EXPECT_EQ(rig->session.truncate(0, 6), reachable);
  EXPECT_EQ(rig->session.fork(0, 2, kContext), reachable);
  expect_holds(0, reachable);
  expect_holds(2, reachable);
  EXPECT_EQ(rig->session.truncate(0, 0), 0);
  expect_holds(0, 0);
}

TEST_P(Sequences, CheckpointsComeFromAFixedPool) {
  for (uint32_t i = 0; i < 3; ++i) {
    rig->feed(0, range(i, i + 1));
    EXPECT_EQ(rig->session.save_checkpoint(0), i < 2 || !recurrent());
  }
  rig->session.drop_checkpoint(0, 1);
  EXPECT_TRUE(rig->session.save_checkpoint(0));
  EXPECT_EQ(rig->session.probe(0, 1), recurrent() ? 0 : 1);
}

TEST_P(Sequences, TentativeTokensRollBackExactly) {
  for (uint32_t accepted = 0; accepted < 3; ++accepted) {
    std::vector<Token> guessed(tokens.begin(), tokens.begin() + 3 + accepted);
    guessed.insert(guessed.end(), others.begin(), others.begin() + 3 - accepted);
    rig->feed(accepted, guessed, 3);  // the tentative tokens straddle two micro-batches
    EXPECT_EQ(rig->session.truncate(accepted, 3 + accepted), 3 + accepted);
    expect_holds(accepted, 3 + accepted);
  }
}

TEST_P(Sequences, ACancelledStepSaysWhatItCommitted) {
  apr_run run{.tokens = tokens.data(), .token_count = kContext};
  int polls = 0;
  EXPECT_FALSE(rig->session.step({&run, 1}, [&] { return ++polls == 3; }));
  EXPECT_EQ(run.committed, 8);
  expect_holds(0, 8);
}

TEST_P(Sequences, ABadStepChangesNothing) {
  rig->feed(0, range(0, 2));
  const Token outside[] = {static_cast<Token>(rig->plan.limits.vocabulary_size), -1};
  const std::vector<Token> too_many = random_tokens(kContext + 1);
  for (const apr_run& bad : {apr_run{.sequence = 1, .tokens = outside, .token_count = 1},
                             apr_run{.sequence = 1, .tokens = outside + 1, .token_count = 1},
                             apr_run{.sequence = 1, .tokens = too_many.data(), .token_count = kContext + 1},
                             apr_run{.sequence = 3, .tokens = others.data(), .token_count = 1},
                             apr_run{.sequence = 0, .tokens = others.data(), .token_count = 1}}) {
    apr_run runs[] = {{.sequence = 0, .tokens = others.data(), .token_count = 5}, bad};
    EXPECT_TRUE(fails_with(ErrorKind::inference_failed, {}, [&] { rig->session.step(runs); }));
  }
  expect_holds(0, 2);
}

TEST_P(Sequences, PlannedBytesAreAllocatedBytes) {
  const std::vector<MemoryUse> held = rig->session.info().memory;
  ASSERT_EQ(held.size(), rig->plan.memory.size());
  uint64_t kv = 0;
  for (size_t i = 0; i < held.size(); ++i) {
    const MemoryUse& planned = rig->plan.memory[i];
    EXPECT_EQ(std::tie(held[i].device_id, held[i].weights, held[i].kv, held[i].state, held[i].workspace),
              std::tie(planned.device_id, planned.weights, planned.kv, planned.state, planned.workspace));
    kv += held[i].kv;
  }
  EXPECT_EQ(kv, rig->plan.limits.kv_bytes_per_token * kContext * 3);
}

INSTANTIATE_TEST_SUITE_P(Backend, Sequences, testing::Values("qwen3", "qwen3moe", "qwen35", "qwen35moe"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace apr::test
