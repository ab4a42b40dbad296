#include <cstdlib>

#include "core/admission/admission.hpp"
#include "core/base/units.hpp"
#include "tests/support/backend_rig.hpp"

namespace apr::test {
namespace {

class HostMemoryTest : public testing::Test {
 protected:
  HostMemoryTest() {
    root.write("proc/meminfo",
               "MemTotal:  8388608 kB\nMemFree:  1024 kB\nMemAvailable:  6291456 kB\nSwapFree:  9999999 kB\n");
  }

  std::pair<uint64_t, uint64_t> mebibytes() const {
    const HostMemory memory = HostMemory::read(root.path() / "proc", root.path() / "cgroup");
    return {memory.available / kMiB, memory.total / kMiB};
  }

  static std::string mib(uint64_t count) { return std::to_string(count * kMiB) + "\n"; }

  ScratchFolder root;
};

TEST_F(HostMemoryTest, IsWhatIsAvailableNotWhatIsFreeAndHasNoSwap) {
  EXPECT_EQ(mebibytes(), std::pair(6144UL, 8192UL));
}

TEST_F(HostMemoryTest, CleanFilePagesOfACgroupAreFree) {
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("cgroup/pod/app/memory.max", "max\n");
  root.write("cgroup/pod/memory.max", mib(2000));
  root.write("cgroup/pod/memory.current", mib(1990));
  root.write("cgroup/pod/memory.stat",
             "anon " + mib(90) + "active_file " + mib(900) + "inactive_file " + mib(1000) + "file_dirty " + mib(10));
  EXPECT_EQ(mebibytes(), std::pair(1900UL, 2000UL));
}

TEST_F(HostMemoryTest, AVersionOneContainerSeesItsLimitAtTheRoot) {
  root.write("proc/self/cgroup", "4:memory:/docker/abc\n0::/\n");
  root.write("cgroup/memory/memory.limit_in_bytes", mib(1000));
  root.write("cgroup/memory/memory.usage_in_bytes", mib(800));
  root.write("cgroup/memory/memory.stat", "total_inactive_file " + mib(500));
  EXPECT_EQ(mebibytes(), std::pair(700UL, 1000UL));
}

// The fake GPU has 1000 MiB free of 1024, and asks for 1 MiB of host memory too.
Admission admit_on(const char* plugin, const char* behaviour, const HostMemory& host,
                   const AdmissionRequest& request = {}) {
  setenv("FAKE_GPU", behaviour, 1);
  return admit(TinyModel("qwen3").file, Catalog::discover({{plugin}}), request, host);
}

TEST(Admission, OneByteDecides) {
  const uint64_t total = 8192 * kMiB;
  const uint64_t needed =
      std::get<Placement>(admit_on(APR_CPU_PLUGIN, "", {total, total})).sizing.budgets[0].required();
  EXPECT_TRUE(std::holds_alternative<Placement>(admit_on(APR_CPU_PLUGIN, "", {total, needed})));

  const Refusal refusal = std::get<Refusal>(admit_on(APR_CPU_PLUGIN, "", {total, needed - 1}));
  EXPECT_EQ(refusal.kind, ErrorKind::capacity);
  EXPECT_EQ(refusal.sizing->largest_context, 4095);
}

TEST(Admission, UnifiedMemoryIsOnePoolThatTheHostMeasures) {
  const Sizing sizing =
      std::get<Placement>(admit_on(APR_FAKE_GPU_PLUGIN, "unified busy", {4096 * kMiB, 700 * kMiB})).sizing;
  ASSERT_EQ(sizing.budgets.size(), 1);
  EXPECT_EQ(sizing.budgets[0].available, 700 * kMiB);
  EXPECT_EQ(sizing.budgets[0].use.workspace, kMiB);
  EXPECT_EQ(std::get<Placement>(admit_on(APR_FAKE_GPU_PLUGIN, "unified", {4096 * kMiB, 4000 * kMiB}))
                .sizing.budgets[0]
                .available,
            1024 * kMiB);
}

TEST(Admission, ADiscreteCardAndItsHostMustBothHaveRoom) {
  const auto cause = [](const char* behaviour, uint64_t host_available) {
    return std::get<Refusal>(admit_on(APR_FAKE_GPU_PLUGIN, behaviour, {65536 * kMiB, host_available})).cause;
  };
  EXPECT_TRUE(cause("busy", 65536 * kMiB).starts_with("capacity refused on Fake GPU"));
  EXPECT_TRUE(std::holds_alternative<Placement>(
      admit_on(APR_FAKE_GPU_PLUGIN, "", {1024 * kMiB, 100 * kMiB}, {.reserve = 500 * kMiB})));
  EXPECT_TRUE(cause("", kMiB).starts_with("capacity refused on host memory"));
}

}  // namespace
}  // namespace apr::test
