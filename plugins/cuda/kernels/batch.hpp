// A micro-batch as kernels see it. It is read from device memory, so that one graph serves every decoded token.
#pragma once

namespace apr::cuda {

// Up to this many rows go through the matrix-vector kernels, as a graph. Larger batches go through the tensor cores.
constexpr int kMaxDecodeRows = 8;

struct Row {
  int token;
  int sequence;
  int position;
  int snapshot_slot;  // gets the recurrent state from before this row; -1 for none
};

// Consecutive rows of one sequence. It may be empty.
struct RowRange {
  int first;
  int count;
};

// Asks for the logits of a row, or for nothing if that is -1, and for their top_k largest if that is not 0.
struct LogitRequest {
  int row;
  int top_k;
};

}  // namespace apr::cuda
