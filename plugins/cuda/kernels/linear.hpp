// Arguments and shared memory of the kernels in linear.cu.
#pragma once

#include "plugins/cuda/kernels/batch.hpp"
#include "plugins/cuda/kernels/matrix.hpp"

namespace apr::cuda {

// Rows of activations, each taken through an RMS norm first if there is one.
struct Input {
  const float* values;  // [rows][columns]
  int columns;
  const float* norm = nullptr;  // [columns]
  float epsilon = 0;
  bool fine = false;  // a matrix-vector product rounds them to 16 bits, not 8
};

constexpr int kMaxParts = 4;

struct Part {
  Matrix matrix;
  const float* bias = nullptr;

  // Set by the launcher: where the part starts in an output row, and in the grid.
  int first_output = 0;
  int first_block = 0;
};

enum class Finish : int {
  store,   // the parts' results side by side
  add,     // the same, added to what the output holds
  swiglu,  // silu(first part's) * second part's
};

// Up to kMaxParts matrices applied to the same input.
struct Projection {
  Part parts[kMaxParts];
  Finish finish;
  float* output;
  int output_width = 0;  // set by the launcher
};

// ---- Matrix-vector products, on int8 activations ----

constexpr int kMatvecThreads = 256;  // at most

// A unit is one span of one tile: the work of eight threads.
constexpr int kMaxBlockUnits = 128;

// A span of activations. Each is scale * quant, with a scale for each slice. A fine input takes two of
// these for a span, its planes: the quant is the first one's plus 256 times the second one's.
struct QuantizedSpan {
  struct alignas(8) Factors {
    float scale;
    float sum;  // of the slice's values, as quantized
  };
  Piece quants[kSpanSlices];
  Factors factors[kSpanSlices];
};

// The input's spans follow it.
struct alignas(16) MatvecShared {
  float squares[kMatvecThreads / kWarpSize];
  float partial_sums[kMaxBlockUnits][kTileRows];
};

constexpr int kMaxMatvecSpans = (48 * 1024 - sizeof(MatvecShared)) / sizeof(QuantizedSpan);

// Grid: rows x groups of tiles. The blocks that read the same weights run together, so memory is read once.
struct MatvecArgs {
  static constexpr const char* kKernel = "matvec";
  static constexpr const char* kFineKernel = "matvec_fine";
  Input input;
  Projection projection;
  int block_tiles;
  const LogitRequest* requests;  // if not null, output row i comes from input row requests[i].row
};

// ---- Matrix products, on f16 activations and tensor cores ----

// Rows scaled to suit the range of f16. The true values are these times the row's scale.
struct HalfRows {
  Piece* values;  // [rows][columns / 8]
  float* scales;
};

// Grid: rows.
struct ToHalvesArgs {
  static constexpr const char* kKernel = "to_halves";
  static constexpr int kThreads = 128;
  struct Shared {
    float squares[kThreads / kWarpSize];
    float largest[kThreads / kWarpSize];
  };
  Input input;
  HalfRows output;
};

// A block multiplies this many weight rows by this many input rows, kMatmulDepth columns at a time.
constexpr int kMatmulSide = 64;
constexpr int kMatmulDepth = 128;
constexpr int kMatmulThreads = 128;

struct MatmulShared {
  Piece weights[kMatmulDepth / 8][kMatmulSide];
  Piece inputs[kMatmulDepth / 8][kMatmulSide];
};

// Grid: groups of input rows x groups of weight rows.
struct MatmulArgs {
  static constexpr const char* kKernel = "matmul";
  HalfRows input;
  int rows;
  Projection projection;
};

// ---- The embedding ----

// Grid: rows.
struct EmbedArgs {
  static constexpr const char* kKernel = "embed";
  static constexpr int kThreads = 64;
  Matrix table;
  const Row* rows;
  float* output;
};

}  // namespace apr::cuda
