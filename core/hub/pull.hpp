// Brings a model from a Hugging Face hub into the cache.
#pragma once

#include <filesystem>
#include <functional>

#include "core/base/progress.hpp"
#include "core/hub/reference.hpp"

namespace apr::hub {

struct PullOptions {
  bool offline = false;  // HF_HUB_OFFLINE also sets this
  bool refresh = false;  // ask the hub for a newer commit even if the model is cached
  Progress progress;

  // Given a safetensors model's folder while it holds all but the weights. Throws to spare the user their download.
  std::function<void(const std::filesystem::path& folder)> check_setup;
};

// Returns a GGUF file (the first shard of a split one) or a safetensors folder. Whatever stops a pull, no later one
// takes its remains for a model, and the next resumes it.
std::filesystem::path pull(const Reference& reference, const PullOptions& options = {});

}  // namespace apr::hub
