#include "core/jinja/budget.hpp"

#include "core/base/units.hpp"

namespace apr::jinja {
namespace {

thread_local Budget* current = nullptr;

}  // namespace

void refuse(std::string_view kind, std::string_view name) {
  throw Fault(Fault::unsupported, fmt::format("the {} '{}'", kind, name));
}

Budget::Budget() { current = this; }
Budget::~Budget() { current = nullptr; }

void Budget::at_line(int line) {
  if (current) current->line_ = line;
}

void Budget::step(size_t count) {
  if (!current) return;
  if (count > kMaxSteps - current->steps_) fault("it takes more steps than the limit of {}", kMaxSteps);
  current->steps_ += count;
}

void Budget::build(size_t bytes, size_t times) {
  if (!current) return;
  if (__builtin_mul_overflow(bytes, times, &bytes) || bytes > kMaxBuiltBytes - current->built_) {
    fault("it builds more data than the limit of {}", format_bytes(kMaxBuiltBytes));
  }
  current->built_ += bytes;
}

void Budget::check_depth(int depth) {
  if (current && depth > kMaxDepth) fault("it nests deeper than the limit of {} levels", kMaxDepth);
}

void Budget::check_text_size(size_t bytes) {
  if (current && bytes > kMaxStringBytes)
    fault("it makes a text longer than the limit of {}", format_bytes(kMaxStringBytes));
}

Budget::Level::Level() {
  if (!current) return;
  check_depth(current->depth_ + 1);
  ++current->depth_;
}

Budget::Level::~Level() {
  if (current) --current->depth_;
}

}  // namespace apr::jinja
