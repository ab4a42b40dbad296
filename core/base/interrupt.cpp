#include "core/base/interrupt.hpp"

#include <atomic>
#include <csignal>
#include <thread>

#include <unistd.h>

#include "core/base/error.hpp"

namespace apr {
namespace {

std::atomic<bool> raised{false};
std::atomic<bool> terminating{false};

void on_signal(int number) {
  if (number == SIGTERM) terminating = true;
  if (raised.exchange(true)) _exit(128 + number);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = on_signal;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool interrupted() { return raised.load(std::memory_order_relaxed); }

void clear_interrupt() {
  raised = false;
  if (terminating) raised = true;
}

void throw_if_interrupted() {
  if (interrupted()) fail(ErrorKind::interrupted, "interrupted.");
}

void sleep_unless_interrupted(std::chrono::milliseconds duration) {
  constexpr std::chrono::milliseconds kStep(25);
  for (; duration.count() > 0 && !interrupted(); duration -= kStep) std::this_thread::sleep_for(kStep);
  throw_if_interrupted();
}

}  // namespace apr
