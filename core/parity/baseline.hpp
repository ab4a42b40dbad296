// The CPU's results for some tokens, which another backend is then held to.
#pragma once

#include "core/admission/admission.hpp"
#include "core/parity/comparison.hpp"
#include "core/parity/trace.hpp"
#include "core/parity/verdict.hpp"

namespace apr::parity {

inline constexpr size_t kFixedPositions = 32;

// Admits the model of `subject` on the CPU, for `positions` tokens and straight from the mapped file.
Admission admit_baseline(const Placement& subject, size_t positions);

// A fixed text as kFixedPositions tokens, or as many as the placement's context holds.
std::vector<Token> fixed_prompt(const Placement& placement);

struct Finding {
  Comparison comparison;
  std::optional<Divergence> divergence;  // of a failure, if both plugins have a tap
  std::string against;                   // "the cpu plugin"

  Verdict verdict() const;
};

class Baseline {
 public:
  // Loads the model on the CPU, runs the tokens, and frees all but the results.
  Baseline(const Placement& cpu, std::vector<Token> tokens);

  Finding compare(Session& session) const;

 private:
  std::vector<Token> tokens_;
  uint32_t vocabulary_size_;
  bool has_experts_;
  std::string plugin_;
  Trace expected_;
};

}  // namespace apr::parity
