// Guessing the next tokens, so that one pass over the weights can confirm several.
//
// A guess is kept only if the sampler, drawing from the model's own logits as it always does, picks that token. So
// guesses change the speed and never the distribution.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/admission/admission.hpp"
#include "core/engine/prefix_cache.hpp"

namespace apr {

// Prompt lookup: finds the longest earlier repeat of the end of `history`, and returns up to `count` of the tokens that
// followed it. Nothing if even the last three tokens have not occurred before.
std::vector<Token> guess_from_history(std::span<const Token> history, uint32_t count);

// A smaller model with the same vocabulary.
class DraftModel {
 public:
  // The placement must outlive it.
  DraftModel(const Placement& placement, Progress progress);

  // Its likeliest continuation: `count` tokens, or fewer if it says what the main model has no id for.
  std::vector<Token> guess(std::span<const Token> history, uint32_t count, uint32_t vocabulary_size);

 private:
  Token feed(std::span<const Token> tokens);

  const Sizing& sizing_;
  Session session_;
  PrefixCache cache_;
  std::vector<float> logits_;
};

// How many guesses a request may make. They grow while they are right, and after a miss shrink and then pause.
class GuessBudget {
 public:
  // For this step.
  uint32_t take();
  void record(uint32_t guessed, uint32_t right);

 private:
  uint32_t count_ = 1;
  uint32_t pause_ = 0;  // steps left without guesses
  uint32_t next_pause_ = 0;
};

}  // namespace apr
