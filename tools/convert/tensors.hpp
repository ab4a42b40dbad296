// Where each tensor of a GGUF file comes from in a transformers checkpoint.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tools/convert/config.hpp"
#include "tools/convert/safetensors.hpp"

namespace apr::convert {

// Reads one row, with every reordering and offset applied. Safe to call from any thread.
using RowReader = std::function<void(uint64_t row, std::span<float> values)>;

struct MappedTensor {
  std::string name;            // GGUF's
  std::vector<uint64_t> dims;  // fastest first
  RowReader read;
};

// Accounts for the whole checkpoint: throws, naming the tensor, if one is missing, misshapen or left over.
std::vector<MappedTensor> map_tensors(const Config& config, Checkpoint checkpoint);

}  // namespace apr::convert
