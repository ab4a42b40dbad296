// Converts a Hugging Face safetensors folder into one GGUF file.
#pragma once

#include <filesystem>
#include <string>

#include "core/base/progress.hpp"

namespace apr::convert {

// Raise it with any change to the bytes written, so that cached conversions are made again.
inline constexpr int kConverterVersion = 1;

inline constexpr std::string_view kDefaultQuant = "F16";

struct Options {
  std::string name;                  // `general.name`
  std::string quant{kDefaultQuant};  // the name of a recipe
  Progress progress;
};

// Checks everything but the weights' values before it writes. `output` appears whole or not at all.
void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output, const Options& options);

// Throws what convert_folder would for the configuration and the kind of tokenizer. Needs no weights.
void check_setup(const std::filesystem::path& folder);

}  // namespace apr::convert
