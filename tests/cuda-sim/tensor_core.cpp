#include "tests/cuda-sim/tensor_core.hpp"

#include <array>
#include <cstddef>

#include <apr/sdk/half.hpp>

namespace apr::sim {
namespace {

// Element i of a vector of .f16x2 registers, low to high.
float element(const uint32_t* registers, int i) {
  static const auto values = [] {
    std::array<float, 65536> table{};
    for (std::size_t bits = 0; bits < table.size(); ++bits)
      table[bits] = to_float(sdk::Half{static_cast<uint16_t>(bits)});
    return table;
  }();
  return values[registers[i / 2] >> i % 2 * 16 & 0xffff];
}

}  // namespace

// The rows and columns are the formulas of the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type".
__attribute__((flatten)) void multiply_fragments(const Fragments (&lanes)[32]) {
  using Row = float __attribute__((vector_size(32)));
  float a[16][16];
  Row b[16];
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int member = lane % 4;
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      a[row][member * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(lanes[lane].a, i);
    }
    for (int i = 0; i < 4; ++i) b[member * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(lanes[lane].b, i);
  }
  Row product[16] = {};
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 16; ++k) product[row] += a[row][k] * b[k];
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].c[i] += product[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
  }
}

}  // namespace apr::sim
