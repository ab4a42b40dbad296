#pragma once

#include <vector>

#include <apr/sdk/backend.hpp>

#include "cpu/pages.hpp"

namespace apr::cpu {

// A matrix, ready to multiply by.
struct Matrix {
  sdk::TensorType type{};
  uint32_t columns = 0;
  uint32_t rows = 0;
  size_t row_bytes = 0;
  const std::byte* data = nullptr;
  size_t expert_stride = 0;
  bool packed = false;  // into panels; if not, `data` is the mapped file

  Matrix expert(uint32_t index) const {
    Matrix one = *this;
    one.data += index * expert_stride;
    return one;
  }
};

// A model's weights in memory, found by their place in its description. Matrices are packed into panels as they are
// read, and the file's pages are never mapped, so the process holds one copy. Embedding rows are read on demand.
class Weights {
 public:
  Weights(const sdk::Description& model, const sdk::WeightReader& reader, const sdk::Config& config);

  static uint64_t planned_bytes(const sdk::Description& model, const sdk::Config& config);
  uint64_t bytes() const { return pages_.bytes(); }

  const Matrix& matrix(const sdk::Weight& weight) const { return slots_[slot_of(weight)].matrix; }

  // Null for a weight that the model lacks. One with several rows is transposed: [column][row].
  const float* vector(const sdk::Weight& weight) const { return weight ? slots_[slot_of(weight)].vector : nullptr; }

  const std::vector<float>& rope_frequencies() const { return rope_frequencies_; }

  // `scratch` has room for a row of the embedding as it is stored.
  void embed(int32_t token, std::byte* scratch, float* out) const;

 private:
  struct Slot {
    Matrix matrix;
    float* vector = nullptr;
  };

  // At most two weights share a tensor.
  static size_t slot_of(const sdk::Weight& weight) { return size_t{2} * weight.tensor + (weight.offset != 0); }

  static std::vector<Slot> lay_out(const sdk::Description& model, const sdk::Config& config, sdk::Arena& arena);
  void pack_matrices(const std::vector<sdk::Weight>& matrices, uint32_t threads);

  sdk::Weight embedding_;
  const sdk::WeightReader& reader_;
  Pages pages_;
  std::vector<Slot> slots_;
  std::vector<float> rope_frequencies_;
};

}  // namespace apr::cpu
