#include "tools/convert/text_pipeline.hpp"

#include <string>
#include <vector>

#include "core/tokenizer/pre_tokenizer.hpp"
#include "tools/convert/config.hpp"

namespace apr::convert {
namespace {

constexpr std::string_view kSpace = "▁";

// The pattern that a step cuts text with; empty if it does not cut.
std::string_view pattern_of(const JsonNode& step) {
  const std::string_view type = step["type"].text();
  if (type == "ByteLevel" && !step["add_prefix_space"].flag_or(false)) {
    return step["use_regex"].flag_or(true) ? tokenizer::kGpt2Pattern : "";
  }
  if (type == "Digits" && step["individual_digits"].flag_or(false)) return R"(\p{N})";
  if (type == "Split" && step["behavior"].text() == "Isolated" && !step["invert"].flag_or(false) &&
      step["pattern"]["Regex"]) {
    return step["pattern"]["Regex"].text();
  }
  refuse(step, "that pre-tokenizer");
}

TextPipeline recognise_byte_level(const JsonNode& file) {
  const std::vector<JsonNode> steps = steps_of(file["pre_tokenizer"], "pretokenizers");
  std::vector<std::string_view> patterns;
  for (const JsonNode& step : steps) {
    if (const std::string_view pattern = pattern_of(step); !pattern.empty()) patterns.push_back(pattern);
  }
  for (const tokenizer::Family& family : tokenizer::built_in_families()) {
    if (family.patterns != patterns || steps.back()["type"].text() != "ByteLevel") continue;
    for (const JsonNode& step : steps_of(file["normalizer"], "normalizers")) {
      if (step["type"].text() != "NFC" || !family.conventions.normalizes) refuse(step, "that normalizer");
    }
    const JsonNode ignores_merges = file["model"]["ignore_merges"];
    if (ignores_merges.flag_or(false) && !family.conventions.ignores_merges) {
      refuse(ignores_merges, "that with this pre-tokenizer");
    }
    return {.name = family.names.front()};
  }
  refuse(file["pre_tokenizer"], "that pre-tokenizer");
}

// Older files mark spaces in the normalizer, newer ones in the pre-tokenizer.
TextPipeline recognise_sentence_piece(const JsonNode& file) {
  TextPipeline pipeline{.sentence_piece = true, .name = "default"};
  bool marks_spaces = false;
  for (const JsonNode& step : steps_of(file["normalizer"], "normalizers")) {
    const std::string_view type = step["type"].text();
    if (type == "Prepend" && step["prepend"].text() == kSpace) {
      pipeline.space_prefix = true;
    } else if (type == "Replace" && step["pattern"]["String"].text_or("") == " " && step["content"].text() == kSpace) {
      marks_spaces = true;
    } else {
      refuse(step, "that normalizer");
    }
  }
  for (const JsonNode& step : steps_of(file["pre_tokenizer"], "pretokenizers")) {
    if (step["type"].text() != "Metaspace" || step["replacement"].text() != kSpace || step["split"].flag_or(true)) {
      refuse(step, "that pre-tokenizer");
    }
    marks_spaces = true;
    pipeline.space_prefix |= step["prepend_scheme"].text_or("always") != "never";
  }
  if (!marks_spaces) refuse(file["pre_tokenizer"], "a SentencePiece vocabulary that does not mark spaces");
  return pipeline;
}

}  // namespace

TextPipeline recognise_pipeline(const JsonNode& file) {
  const JsonNode model = file["model"];
  if (model["type"].text_or("BPE") != "BPE") refuse(model["type"], "tokenizers other than BPE");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].text_or("").empty()) refuse(model[key], "marks on parts of words");
  }
  return model["byte_fallback"].flag_or(false) ? recognise_sentence_piece(file) : recognise_byte_level(file);
}

std::vector<JsonNode> steps_of(const JsonNode& step, std::string_view list_key) {
  if (!step) return {};
  if (step["type"].text() != "Sequence") return {step};
  std::vector<JsonNode> steps;
  for (const JsonNode& inner : step[list_key].items()) {
    for (JsonNode& leaf : steps_of(inner, list_key)) steps.push_back(std::move(leaf));
  }
  return steps;
}

}  // namespace apr::convert
