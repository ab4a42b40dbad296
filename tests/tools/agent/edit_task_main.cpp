// edit-task FOLDER APR [FLAG...]: sets the edit-and-verify task up in FOLDER, runs 'APR code FLAG...' on it, and prints
// each condition that the agent missed. What the agent printed goes to stderr.

#include <iostream>

#include "core/base/error.hpp"
#include "tools/agent/edit_task.hpp"
#include "tools/agent/process.hpp"

int main(int argc, char** argv) try {
  using namespace apr::agent;
  if (argc < 3) apr::fail(apr::ErrorKind::usage, "usage: edit-task FOLDER APR [FLAG...]");
  const EditTask task = set_up_edit_task(argv[1]);
  Command code{.words = {argv[2], "code"}};
  code.words.insert(code.words.end(), argv + 3, argv + argc);
  code.words.insert(code.words.end(), task.arguments.begin(), task.arguments.end());
  std::cerr << run_to_end(code, {.time = std::chrono::hours(1), .output_bytes = 1 << 20}).output;

  const std::vector<std::string> missed = judge_edit_task(task);
  for (const std::string& condition : missed) std::cout << condition << '\n';
  return missed.empty() ? 0 : static_cast<int>(apr::ErrorKind::gate_failed);
} catch (const apr::Error& error) {
  std::cerr << error.what() << '\n';
  return error.exit_code();
}
