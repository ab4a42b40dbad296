// A synthetic model loaded in a real plugin, for tests that drive the ABI.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/plugin/session.hpp"
#include "tests/support/support.hpp"
#include "tools/synth/synth.hpp"

namespace apr::test {

using Row = std::vector<float>;

// The plugin in this folder. Throws if it is not sound.
Plugin load_plugin(const std::filesystem::path& folder);

// Seeded ids, below the vocabulary size of the tiny shapes.
std::vector<Token> random_tokens(size_t count, uint64_t seed = 0);

// The length of a - b over the length of b.
double relative_error(std::span<const float> a, std::span<const float> b);

// A model file in a scratch folder. `settings` is as for apr-synth: "hidden=320 quant=Q8_0".
class TinyModel {
 public:
  explicit TinyModel(const std::string& architecture, const std::string& settings = "");

  std::shared_ptr<const gguf::File> file;

 private:
  ScratchFolder folder_;
};

class BackendRig {
 public:
  // Fills in the plugin's first device.
  BackendRig(const Plugin& plugin, const TinyModel& model, SessionConfig wanted);

  // Appends tokens to a sequence, and returns a row of logits for each.
  std::vector<Row> feed(uint32_t sequence, std::span<const Token> tokens, uint32_t tentative = 0);

  SessionConfig config;
  Plan plan;
  Session session;
};

}  // namespace apr::test
