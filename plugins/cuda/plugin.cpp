// The cuda plugin: dense and hybrid models.
#include "plugins/cuda/backend.hpp"

APR_EXPORT_BACKEND(apr::cuda::Backend)
