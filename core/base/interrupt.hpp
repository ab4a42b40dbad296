// Ctrl-C as a flag that long operations poll, so that they can stop and clean up.
#pragma once

#include <chrono>

namespace apr {

// After this, SIGINT and SIGTERM raise the flag and make blocking calls return EINTR. A second signal, while the
// flag is still up, ends the process at once.
void catch_interrupts();

bool interrupted();

// Lowers the flag after Ctrl-C. After SIGTERM it stays up.
void clear_interrupt();

// Throws ErrorKind::interrupted if the flag is up.
void throw_if_interrupted();

// Throws ErrorKind::interrupted as soon as the flag is up.
void sleep_unless_interrupted(std::chrono::milliseconds duration);

}  // namespace apr
