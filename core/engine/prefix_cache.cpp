#include "core/engine/prefix_cache.hpp"

#include <algorithm>

namespace apr {

PrefixCache::PrefixCache(Session& session, const SessionConfig& config)
    : session_(session),
      sequences_(config.sequence_count),
      checkpoints_each_(config.checkpoint_count / config.sequence_count) {}

bool PrefixCache::has_idle_sequence() const { return !std::ranges::all_of(sequences_, &Sequence::busy); }

uint32_t PrefixCache::restorable(uint32_t sequence, std::span<const Token> wanted) const {
  const auto common = static_cast<uint32_t>(std::ranges::mismatch(wanted, tokens(sequence)).in1 - wanted.begin());
  return common == 0 ? 0 : session_.probe(sequence, common);
}

uint32_t PrefixCache::acquire(std::span<const Token> reusable, size_t stable) {
  // The source has the longest prefix. If this prompt continues its conversation, the work goes on there. If not, that
  // conversation may come back, so the prefix is copied to the sequence that has been idle longest.
  uint32_t source = 0;
  std::pair<uint32_t, bool> best{0, false};  // the prefix's length, and whether to continue in place
  for (uint32_t i = 0; i < sequences_.size(); ++i) {
    const uint32_t length = restorable(i, reusable);
    const std::pair offer{length, length > 0 && length >= sequences_[i].stable && !sequences_[i].busy};
    if (offer <= best) continue;
    best = offer;
    source = i;
  }
  const auto oldest = std::ranges::min_element(
      sequences_, {}, [](const Sequence& each) { return std::pair(each.busy, each.last_used); });
  const uint32_t target = best.second ? source : static_cast<uint32_t>(oldest - sequences_.begin());

  const bool forks = best.first > 0 && target != source;
  const uint32_t kept = forks ? session_.fork(source, target, best.first) : session_.truncate(target, best.first);
  if (kept > best.first) fail(ErrorKind::inference_failed, "the plugin kept more tokens than it was asked to.");

  Sequence& sequence = sequences_[target];
  sequence.tokens.assign(reusable.begin(), reusable.begin() + kept);
  std::erase_if(sequence.checkpoints, [&](uint32_t length) { return forks || length > kept; });
  sequence.stable = stable;
  sequence.busy = true;
  return target;
}

void PrefixCache::release(uint32_t sequence) {
  sequences_[sequence].busy = false;
  sequences_[sequence].last_used = ++clock_;
}

void PrefixCache::append(uint32_t sequence, std::span<const Token> tokens) {
  std::ranges::copy(tokens, std::back_inserter(sequences_[sequence].tokens));
}

void PrefixCache::checkpoint(uint32_t sequence) {
  std::vector<uint32_t>& saved = sequences_[sequence].checkpoints;
  const auto length = static_cast<uint32_t>(tokens(sequence).size());
  if (length == 0 || (!saved.empty() && saved.back() == length)) return;
  if (saved.size() == checkpoints_each_) {
    session_.drop_checkpoint(sequence, saved.front());
    saved.erase(saved.begin());
  }
  if (session_.save_checkpoint(sequence)) saved.push_back(length);
}

}  // namespace apr
