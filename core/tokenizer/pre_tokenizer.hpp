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

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct Family {
  std::vector<std::string_view> names;  // the first is the one to write
  std::vector<std::string_view> patterns;
  Conventions conventions;
};

std::vector<Family> built_in_families();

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
