#include "plugins/cuda/weights.hpp"

#include <algorithm>
#include <cstring>

#include <apr/sdk/failure.hpp>

#include "plugins/cuda/kernels/linear.hpp"

namespace apr::cuda {
namespace {

constexpr size_t kLineBytes = kTileRows * sizeof(Piece);

uint64_t tile_bytes(const sdk::Weight& weight) {
  return packing_of(weight.type).tile_pieces(static_cast<int>(weight.columns)) * sizeof(Piece);
}

uint64_t matrix_bytes(const sdk::Weight& weight) {
  return divide_up<uint64_t>(weight.rows, kTileRows) * tile_bytes(weight);
}

// Puts one of the file's rows in its place in a tile of zeros, as kernels/matrix.hpp describes.
void interleave_row(const Packing packing, int columns, const std::byte* from, int row, std::byte* tile) {
  std::byte* next = tile + row * sizeof(Piece);
  std::byte* trailer = tile + packing.first_trailer(columns) * sizeof(Piece) + row * packing.trailer_bytes;
  const auto append = [](std::byte*& to, const std::byte* pieces, int count) {
    for (int i = 0; i < count; ++i, to += kLineBytes) std::memcpy(to, pieces + i * sizeof(Piece), sizeof(Piece));
  };
  for (int first = 0; first < columns; first += kSpanValues) {
    const int values = std::min(columns - first, kSpanValues);
    std::byte headers[64] = {};
    std::byte* payload = next + packing.header_pieces(values) * kLineBytes;
    for (int block = 0; block < values / packing.block_values; ++block) {
      std::copy_n(from, packing.header_bytes, headers + block * packing.header_bytes);
      from += packing.header_bytes;
      append(payload, from, packing.payload_bytes / 16);
      from += packing.payload_bytes;
      std::copy_n(from, packing.trailer_bytes, trailer);
      from += packing.trailer_bytes;
    }
    append(next, headers, packing.header_pieces(values));
    next = payload;
    if (packing.trailer_bytes != 0) trailer += sizeof(Piece);
  }
}

// Reads the next part of the file while the last is still on its way to the device.
class Uploader {
 public:
  Uploader(const sdk::WeightReader& reader, const Gpu& gpu, const Kernels& kernels, uint64_t total_bytes)
      : reader_(reader),
        total_bytes_(total_bytes),
        stored_(WeightLayout::kStagingBytes),
        pinned_(allocate_pinned(gpu, WeightLayout::kStagingBytes)),
        queue_(gpu, kernels) {}

  void send_matrix(const sdk::Weight& weight, std::byte* to) {
    const Packing packing = packing_of(weight.type);
    const uint64_t tile = tile_bytes(weight);
    const uint64_t row_bytes = weight.row_bytes();
    const auto step = static_cast<uint32_t>(WeightLayout::kStagingBytes / tile * kTileRows);
    for (uint32_t first = 0; first < weight.rows; first += step) {
      const sdk::Weight part = weight.slice(first, std::min(step, weight.rows - first));
      reader_.read(part, stored_.data());
      send(to + first / kTileRows * tile, matrix_bytes(part), [&](std::byte* staged) {
        for (uint32_t row = 0; row < part.rows; ++row) {
          std::byte* its_tile = staged + row / kTileRows * tile;
          if (row % kTileRows == 0) std::memset(its_tile, 0, tile);
          interleave_row(packing, static_cast<int>(part.columns), &stored_[row * row_bytes], row % kTileRows, its_tile);
        }
      });
    }
  }

  void send_floats(const std::vector<float>& values, std::byte* to) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
    for (size_t first = 0; first < bytes.size(); first += WeightLayout::kStagingBytes) {
      const size_t count = std::min(bytes.size() - first, WeightLayout::kStagingBytes);
      send(to + first, count, [&](std::byte* staged) { std::memcpy(staged, &bytes[first], count); });
    }
  }

  void finish() const {
    queue_.wait();
    reader_.report_progress(total_bytes_, total_bytes_);
  }

 private:
  template <class Fill>
  void send(std::byte* to, size_t bytes, const Fill& fill) {
    queue_.wait();
    reader_.report_progress(sent_bytes_, total_bytes_);
    fill(static_cast<std::byte*>(pinned_.get()));
    queue_.upload(to, pinned_.get(), bytes);
    sent_bytes_ += bytes;
  }

  const sdk::WeightReader& reader_;
  uint64_t total_bytes_;
  uint64_t sent_bytes_ = 0;
  std::vector<std::byte> stored_;
  Owned<void*> pinned_;
  Queue queue_;
};

}  // namespace

std::byte* WeightLayout::take(uint64_t bytes, uint64_t alignment) {
  return reinterpret_cast<std::byte*>(arena_.take_bytes(bytes, alignment));
}

Matrix WeightLayout::matrix(const sdk::Weight& weight) {
  constexpr uint32_t kMaxColumns = kMaxMatvecSpans * kSpanValues;
  if (packing_of(weight.type).block_values == 0) {
    sdk::fail(APR_UNSUPPORTED, "there are no CUDA kernels for matrices of type ", sdk::type_name(weight.type), ".");
  }
  if (weight.columns % kSliceValues != 0 || weight.columns > kMaxColumns) {
    sdk::fail(APR_UNSUPPORTED, "a matrix has ", weight.columns, " columns, and the CUDA kernels take multiples of ",
              kSliceValues, " up to ", kMaxColumns, ".");
  }
  std::byte* address = take(weight.experts * matrix_bytes(weight), kLineBytes);
  matrices_.push_back({weight, address});
  return {.pieces = reinterpret_cast<const Piece*>(address),
          .type = weight.type,
          .rows = static_cast<int>(weight.rows),
          .columns = static_cast<int>(weight.columns),
          .tile_pieces = static_cast<int>(tile_bytes(weight) / sizeof(Piece))};
}

const float* WeightLayout::floats(std::initializer_list<sdk::Weight> weights) {
  std::byte* first = nullptr;
  for (const sdk::Weight& weight : weights) {
    if (!weight) continue;
    std::byte* address = take(uint64_t{weight.rows} * weight.columns * sizeof(float), first ? 1 : kLineBytes);
    vectors_.push_back({weight, address});
    if (!first) first = address;
  }
  return reinterpret_cast<const float*>(first);
}

const float* WeightLayout::frequencies(const sdk::Rope& rope) {
  ropes_.push_back({rope, take(rope.width / 2 * sizeof(float), kLineBytes)});
  return reinterpret_cast<const float*>(ropes_.back().address);
}

void WeightLayout::upload(const sdk::WeightReader& reader, const Gpu& gpu, const Kernels& kernels) const {
  Uploader uploader(reader, gpu, kernels, bytes());
  for (const auto& [rope, address] : ropes_) uploader.send_floats(reader.frequencies(rope), address);
  for (const auto& [weight, address] : vectors_) uploader.send_floats(reader.floats(weight), address);
  for (const auto& [weight, address] : matrices_) {
    for (uint32_t expert = 0; expert < weight.experts; ++expert) {
      uploader.send_matrix(weight.expert(expert), address + expert * matrix_bytes(weight));
    }
  }
  uploader.finish();
}

}  // namespace apr::cuda
