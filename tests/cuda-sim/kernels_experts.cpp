// The kernels that cuda-moe adds, compiled for the host.
#include "plugins/cuda-moe/kernels/experts.cu"

namespace apr::cuda {

APR_SIM_KERNEL(route);
APR_SIM_KERNEL(experts_up);
APR_SIM_KERNEL(experts_down);
APR_SIM_KERNEL(group_pairs);
APR_SIM_KERNEL(experts_matmul);
APR_SIM_KERNEL(add_experts);

}  // namespace apr::cuda
