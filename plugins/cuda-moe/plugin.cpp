// The cuda-moe plugin: the cuda backend with routed experts.
#include "plugins/cuda-moe/experts_block.hpp"
#include "plugins/cuda/backend.hpp"

namespace {

class MoeBackend final : public apr::cuda::Backend {
  const apr::cuda::ExpertSupport* experts() const override { return &apr::cuda::expert_support(); }
};

}  // namespace

APR_EXPORT_BACKEND(MoeBackend)
