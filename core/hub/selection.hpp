// Which files of a repository or a folder make up the model that was asked for.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/hub/reference.hpp"

namespace apr::hub {

inline constexpr std::string_view kDefaultQuant = "Q4_K_M";

struct Selection {
  std::string entry;              // a GGUF file, or the folder of a safetensors model (empty for the root)
  std::vector<RemoteFile> setup;  // a safetensors model's configuration and tokenizer
  std::vector<RemoteFile> weights;
};

// Throws hub_not_found, or a usage error if several models match. Either lists what there is.
Selection select_files(const Listing& listing, const Reference& reference);

// One path for each GGUF model: a split one counts once, and projectors and importance matrices not at all.
std::vector<std::string> gguf_models(std::span<const std::string> paths);

bool is_safetensors(std::string_view path);

// Whether a file of this name, beside safetensors weights, has a say in what the model does.
bool is_setup_file(std::string_view name);

}  // namespace apr::hub
