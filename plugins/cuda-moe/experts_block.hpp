#pragma once

#include "plugins/cuda/network.hpp"

namespace apr::cuda {

// The kernels for routed experts, and the block that launches them.
const ExpertSupport& expert_support();

}  // namespace apr::cuda
