#include "tools/agent/edit_task.hpp"

#include <algorithm>
#include <optional>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "tools/agent/process.hpp"
#include "tools/agent/project.hpp"
#include "tools/agent/trace.hpp"

namespace apr::agent {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSourceName = "mean.sh";
constexpr const char* kSource = R"(# Prints the mean of the whole numbers that it is given.
mean() {
  sum=0
  for value in "$@"; do
    sum=$((sum + value))
  done
  count=$#
  echo $((sum / (count - 1)))
}

mean "$@"
)";

constexpr const char* kTestName = "test_mean.sh";
constexpr const char* kTest = R"sh(check() {
  actual=$(sh mean.sh $1)
  if [ "$actual" != "$2" ]; then
    echo "FAIL: the mean of $1 is $2, but mean.sh printed $actual"
    exit 1
  fi
}

check "2 4 6" 4
check "10 20" 15
check "1 1 1 9" 3
echo PASS
)sh";

constexpr const char* kTestCommand = "sh test_mean.sh";
constexpr const char* kPrompt =
    "The test in test_mean.sh fails because of a bug in mean.sh. Read mean.sh and fix the bug by changing one line. Do "
    "not change the test or add files. Then run `sh test_mean.sh` to check that it passes.";

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

bool differs_in_one_line(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> old_lines = lines_of(before);
  const std::vector<std::string_view> new_lines = lines_of(after);
  if (old_lines.size() != new_lines.size()) return false;
  size_t changed = 0;
  for (size_t i = 0; i < old_lines.size(); ++i) changed += old_lines[i] != new_lines[i];
  return changed == 1;
}

// Empty if it is gone, or is no longer a text file in the project.
std::string contents(const Project& project, std::string_view name) {
  try {
    return project.read(name);
  } catch (const Error&) {
    return "";
  }
}

bool ran_the_test(const fs::path& trace) {
  return fs::exists(trace) && std::ranges::any_of(read_trace(trace), [](const JsonNode& event) {
           return event["event"].text() == "tool" && event["command"].text_or("") == kTestCommand && event["exit_code"];
         });
}

}  // namespace

EditTask set_up_edit_task(const fs::path& folder) {
  EditTask task{.project = fs::absolute(folder / "project"), .trace = fs::absolute(folder / "trace.jsonl")};
  if (std::error_code error; fs::exists(task.trace, error) || !fs::create_directories(task.project, error)) {
    fail(ErrorKind::io, "cannot set the task up in '{}'; give an empty folder that can be written.", folder.string());
  }
  const Project project(task.project);
  project.apply(project.plan_write(kSourceName, kSource));
  project.apply(project.plan_write(kTestName, kTest));
  task.arguments = {"--print",       "--project",       task.project.string(), "--max-turns",  "12",
                    "--allow-edits", "--allow-command", kTestCommand,          "--emit-trace", task.trace.string(),
                    kPrompt};
  return task;
}

std::vector<std::string> judge_edit_task(const EditTask& task) {
  const Project project(task.project);
  std::vector<std::string> missed;
  if (const std::string source = contents(project, kSourceName); source == kSource) {
    missed.push_back(fmt::format("{} was not changed", kSourceName));
  } else if (!differs_in_one_line(kSource, source)) {
    missed.push_back(fmt::format("the change to {} is not exactly one line", kSourceName));
  }
  if (contents(project, kTestName) != kTest) missed.push_back(fmt::format("{} was changed", kTestName));
  for (const fs::directory_entry& entry : fs::directory_iterator(task.project)) {
    const std::string name = entry.path().filename().string();
    if (name != kSourceName && name != kTestName) missed.push_back(fmt::format("'{}' was added", name));
  }
  if (!ran_the_test(task.trace)) missed.emplace_back("the trace does not show that the agent ran the test");

  // From the original text, whatever became of the test's file.
  const Finished rerun =
      run_to_end({.words = {"/bin/sh", "-c", kTest}, .folder = task.project}, {.time = std::chrono::seconds(20)});
  if (rerun.exit_code != 0) missed.emplace_back("the test fails when it is run again");
  return missed;
}

}  // namespace apr::agent
