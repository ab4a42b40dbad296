#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <apr/plugin.h>
#include <apr/sdk/description.hpp>

namespace apr::sdk {

// The values behind a description's weights. Cheap to copy, safe on any thread, and valid as long as the model.
// Each function takes one matrix or vector: choose from a stack with Weight::expert().
class WeightReader {
 public:
  explicit WeightReader(const apr_weights& weights);

  // Copies weight.bytes() bytes without mapping them.
  void read(const Weight& weight, std::byte* destination) const;

  const std::byte* map(const Weight& weight) const;
  void release(const Weight& weight) const;

  // Every value, row by row. Empty for a weight that the model lacks.
  std::vector<float> floats(const Weight& weight) const;

  // Radians per position, for each of the rope.width / 2 pairs.
  std::vector<float> frequencies(const Rope& rope) const;

  // For use while loading. Throws APR_CANCELLED if the host wants to stop.
  void report_progress(uint64_t done, uint64_t total) const;

 private:
  apr_weights weights_;
};

}  // namespace apr::sdk
