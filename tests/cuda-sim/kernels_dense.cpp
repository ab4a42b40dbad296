// The cuda plugin's kernels, compiled for the host.
#include "plugins/cuda/kernels/attention.cu"
#include "plugins/cuda/kernels/delta_net.cu"
#include "plugins/cuda/kernels/linear.cu"
#include "plugins/cuda/kernels/top_k.cu"

namespace apr::cuda {

APR_SIM_KERNEL(embed);
APR_SIM_KERNEL(matvec);
APR_SIM_KERNEL(matvec_fine);
APR_SIM_KERNEL(to_halves);
APR_SIM_KERNEL(matmul);
APR_SIM_KERNEL(place_heads);
APR_SIM_KERNEL(attend_run_64);
APR_SIM_KERNEL(attend_run_128);
APR_SIM_KERNEL(attend_run_256);
APR_SIM_KERNEL(attend_split_64);
APR_SIM_KERNEL(attend_split_128);
APR_SIM_KERNEL(attend_split_256);
APR_SIM_KERNEL(convolve);
APR_SIM_KERNEL(delta_rule);
APR_SIM_KERNEL(top_k);

}  // namespace apr::cuda
