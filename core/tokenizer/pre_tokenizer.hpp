// Cuts text into the words that byte-level BPE merges within.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tokenizer/tokenizer.hpp"

namespace apr::tokenizer {

// What a pre-tokenizer's name implies beside its patterns. GGUF has no keys for the first two.
struct Conventions {
  bool normalizes = false;      // to NFC, before cutting
  bool ignores_merges = false;  // a word that is in the vocabulary is taken whole
  bool adds_bos = false;
};

class PreTokenizer {
 public:
  // Throws unsupported if the name is neither built in nor declared.
  PreTokenizer(std::string_view name, std::span<const PreTokenizerPatterns> declared);
  ~PreTokenizer();

  const Conventions& conventions() const { return conventions_; }

  // The words, in order, cover `text`, which must be valid UTF-8.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  class Pattern;
  std::vector<Pattern> patterns_;
  Conventions conventions_;
};

}  // namespace apr::tokenizer
