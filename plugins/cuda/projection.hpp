// Launches the products of kernels/linear.cu.
#pragma once

#include <initializer_list>

#include "plugins/cuda/pass.hpp"

namespace apr::cuda {

// Applies matrices to the pass's rows: as matrix-vector products in a decode, or else on the tensor cores.
void project(Pass& pass, const Input& input, std::initializer_list<Part> parts, Finish finish, float* output);

// The same for the rows that the first `count` logit requests name.
void project_requested(const Pass& pass, const Input& input, const Matrix& matrix, int count, float* output);

// The tensor cores' form of some rows, in scratch.
HalfRows to_halves(Pass& pass, const Input& input, int rows);

// The blocks that a matrix product needs for a matrix's rows.
int matmul_blocks(const Matrix& matrix, bool gated);

struct MatvecWork {
  int tiles;       // of all matrices together, for one input row
  int tile_units;  // that make one tile of the output
  int input_spans;
};

struct MatvecBlock {
  int tiles;
  int threads;
  size_t shared_bytes;
};

// Throws APR_UNSUPPORTED if a block cannot hold the work of one tile.
MatvecBlock size_matvec_block(const Pass& pass, const MatvecWork& work);

}  // namespace apr::cuda
