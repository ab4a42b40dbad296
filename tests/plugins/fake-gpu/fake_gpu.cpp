// A plugin that calls itself a GPU and computes with the reference executor, for tests of the host that need no CUDA.
// FAKE_GPU, a list of words, makes it misbehave.

#include <cstdlib>
#include <string_view>

#include <apr/sdk/backend.hpp>
#include <apr/sdk/failure.hpp>
#include <apr/sdk/reference.hpp>

namespace {

using namespace apr::sdk;

bool told(std::string_view word) {
  const char* words = std::getenv("FAKE_GPU");
  return words && std::string_view(words).find(word) != std::string_view::npos;
}

Device fake_device() {
  return {.id = "fake-0",
          .name = "Fake GPU",
          .unusable = told("unusable") ? "the fake device is too old; buy another." : "",
          .memory_model = told("unified") ? uint32_t{APR_MEMORY_UNIFIED} : uint32_t{APR_MEMORY_DISCRETE},
          .total_bytes = uint64_t{1} << 30,
          .free_bytes = uint64_t{told("busy") ? 1U : 1000U} << 20};
}

class FakeModel final : public Model {
 public:
  FakeModel(const Description& description, const WeightReader& weights, const Config& config)
      : description_(description), weights_(weights), config_(config) {
    if (told("load-fails")) fail(APR_OUT_OF_MEMORY, "the fake device ran out of memory.");
  }

  Allocation create_executor() const override {
    return {std::make_unique<ReferenceExecutor>(description_, weights_, config_),
            told("lands-on-host") ? Device{.id = "host", .name = "the host"} : fake_device()};
  }

 private:
  const Description& description_;
  const WeightReader& weights_;
  const Config& config_;
};

class FakeGpu final : public Backend {
 public:
  std::vector<Device> devices() const override {
    if (told("no-device")) fail(APR_NO_DEVICE, "there is no fake driver; install one.");
    return {fake_device()};
  }

  Plan plan(const Description& description, const Config& config) const override {
    Plan plan = ReferenceExecutor::plan(description, config);
    plan.memory[0].device_id = config.device_id;
    plan.memory.push_back({.workspace = 1 << 20});
    return plan;
  }

  std::unique_ptr<Model> load(const Description& description, const WeightReader& weights,
                              const Config& config) const override {
    return std::make_unique<FakeModel>(description, weights, config);
  }
};

}  // namespace

APR_EXPORT_BACKEND(FakeGpu)
