#include "core/parity/trace.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/interrupt.hpp"
#include "core/parity/comparison.hpp"

namespace apr::parity {
namespace {

using Stream = Trace::Stream;

// Sound backends differ by a percent or two, from rounding their activations.
constexpr double kDivergentError = 0.1;

template <class Streams>
auto find_stream(Streams& streams, uint32_t layer, uint32_t block) {
  return std::ranges::find_if(streams, [&](const Stream& each) { return each.layer == layer && each.block == block; });
}

// While it exists, the session's streams are appended to `streams`.
class Tap {
 public:
  Tap(Session& session, std::vector<Stream>& streams) : session_(session) { session_.set_tap(append, &streams); }
  Tap(const Tap&) = delete;
  ~Tap() { session_.set_tap(nullptr, nullptr); }

 private:
  static void append(void* context, uint32_t layer, uint32_t block, const float* rows, uint32_t count, uint32_t width) {
    auto& streams = *static_cast<std::vector<Stream>*>(context);
    auto stream = find_stream(streams, layer, block);
    if (stream == streams.end()) stream = streams.insert(stream, {layer, block, width});
    stream->values.insert(stream->values.end(), rows, rows + size_t{count} * width);
  }

  Session& session_;
};

bool differs(const Stream& actual, const Stream& expected, size_t position) {
  double error = 0;
  double size = 0;
  for (size_t i = position * expected.width; i < (position + 1) * expected.width; ++i) {
    error += std::pow(double{actual.values[i]} - expected.values[i], 2);
    size += std::pow(double{expected.values[i]}, 2);
  }
  return std::isnan(error) || error > kDivergentError * kDivergentError * size;
}

}  // namespace

Trace record(Session& session, std::span<const Token> tokens, const TraceOptions& options) {
  Trace trace;
  trace.logits.resize(tokens.size() * options.vocabulary_size);
  std::optional<Tap> tap;
  if (options.streams) tap.emplace(session, trace.streams);

  session.truncate(0, 0);
  const size_t prefilled = options.decodes ? prefilled_positions(tokens.size()) : tokens.size();
  for (size_t at = 0; at < tokens.size();) {
    const auto count = static_cast<uint32_t>(at == 0 ? prefilled : 1);
    apr_run run{.tokens = &tokens[at],
                .token_count = count,
                .output = APR_OUTPUT_LOGITS,
                .output_rows = count,
                .logits = &trace.logits[at * options.vocabulary_size]};
    session.step({&run, 1}, interrupted);
    throw_if_interrupted();
    at += count;
  }
  session.truncate(0, 0);
  tap.reset();
  return trace;
}

std::string Divergence::describe() const {
  if (!layer) return block == "head" ? "the output head" : "the embedding";
  return fmt::format("layer {}, in its {} block", *layer, block == "mixer" ? "attention or delta-net" : "feed-forward");
}

std::optional<Divergence> first_divergence(const Trace& actual, const Trace& expected,
                                           std::span<const size_t> positions) {
  if (actual.streams.empty() || expected.streams.empty()) return std::nullopt;
  for (const Stream& wanted : expected.streams) {
    const auto found = find_stream(actual.streams, wanted.layer, wanted.block);
    if (found == actual.streams.end() || found->values.size() != wanted.values.size()) continue;
    const size_t apart = std::ranges::count_if(positions, [&](size_t at) { return differs(*found, wanted, at); });
    if (2 * apart <= positions.size()) continue;
    if (wanted.block == APR_BLOCK_EMBEDDING) return Divergence{.block = "embedding"};
    return Divergence{wanted.layer, wanted.block == APR_BLOCK_MIXER ? "mixer" : "feed_forward"};
  }
  return Divergence{.block = "head"};
}

}  // namespace apr::parity
