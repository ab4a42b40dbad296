#include "core/tokenizer/pre_tokenizer.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <new>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/base/error.hpp"

namespace apr::tokenizer {
namespace {

// Published patterns mean Unicode's White_Space by \s. PCRE2's own \s also takes U+180E.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view unit = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    result += unit == "\\s" ? "\\p{White_Space}" : unit == "\\S" ? "\\P{White_Space}" : unit;
    pattern.remove_prefix(unit.size());
  }
  return result;
}

std::string describe(int pcre2_error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(pcre2_error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR bytes_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

// The patterns are those of each family's published tokenizer.json.
std::vector<Family> built_in_families() {
  constexpr std::string_view kLlama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                       R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                      R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  constexpr std::string_view kQwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                       R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  return {
      {{"gpt-2"}, {kGpt2Pattern}, {}},
      {{"llama-bpe", "llama3", "llama-v3"}, {kLlama3}, {.ignores_merges = true, .adds_bos = true}},
      {{"qwen2", "deepseek-r1-qwen"}, {kQwen2}, {.normalizes = true}},
      {{"qwen35"}, {kQwen35}, {.normalizes = true}},
      {{"smollm"}, {R"(\p{N})", kGpt2Pattern}, {}},
  };
}

class PreTokenizer::Pattern {
 public:
  Pattern(std::string_view name, std::string_view source) {
    const std::string pattern = with_unicode_spaces(source);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(bytes_of(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C,
                              &error, &offset, nullptr));
    if (!code_) {
      fail(ErrorKind::invalid_input,
           "a pattern of pre-tokenizer '{}' is not valid ({}); update the plugin that has it.", name, describe(error));
    }
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where the system forbids it, matching is only slower
    if (!limits_) throw std::bad_alloc();
    // Stepping back over one long run of spaces counts against this limit.
    pcre2_set_match_limit(limits_.get(), std::numeric_limits<uint32_t>::max());
  }

  std::vector<std::string_view> split(std::span<const std::string_view> pieces) const {
    const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    std::vector<std::string_view> words;
    for (const std::string_view piece : pieces) {
      size_t at = 0;
      while (at < piece.size()) {
        const int status = pcre2_match(code_.get(), bytes_of(piece), piece.size(), at,
                                       PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), limits_.get());
        if (status == PCRE2_ERROR_NOMATCH) break;
        if (status < 0) {
          fail(ErrorKind::invalid_input, "the text could not be cut into words ({}); shorten it.", describe(status));
        }
        if (bounds[0] > at) words.push_back(piece.substr(at, bounds[0] - at));
        words.push_back(piece.substr(bounds[0], bounds[1] - bounds[0]));
        at = bounds[1];
      }
      if (at < piece.size()) words.push_back(piece.substr(at));
    }
    return words;
  }

 private:
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  Owned<pcre2_match_context> limits_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

PreTokenizer::PreTokenizer(std::string_view name, std::span<const PreTokenizerPatterns> declared) {
  std::string known;
  for (const Family& family : built_in_families()) {
    if (std::find(family.names.begin(), family.names.end(), name) != family.names.end()) {
      for (const std::string_view pattern : family.patterns) patterns_.emplace_back(name, pattern);
      conventions_ = family.conventions;
      return;
    }
    known += (known.empty() ? "" : ", ") + std::string(family.names[0]);
  }
  for (const PreTokenizerPatterns& family : declared) {
    if (family.name != name) continue;
    for (const std::string& pattern : family.patterns) patterns_.emplace_back(name, pattern);
    return;
  }
  fail(ErrorKind::unsupported,
       "the model's pre-tokenizer '{}' is not supported (apr has {}); install a plugin that declares it, or use "
       "another model.",
       name, known);
}

PreTokenizer::~PreTokenizer() = default;

std::vector<std::string_view> PreTokenizer::split(std::string_view text) const {
  std::vector<std::string_view> words{text};
  for (const Pattern& pattern : patterns_) words = pattern.split(words);
  return words;
}

}  // namespace apr::tokenizer
