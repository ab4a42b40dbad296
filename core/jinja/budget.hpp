// A template comes from a downloaded file, so all that it does is counted. This is how it fails, too.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

#include "core/base/error.hpp"

namespace apr::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxStringBytes = size_t{64} << 20;  // the output, or any one string
inline constexpr size_t kMaxBuiltBytes = size_t{384} << 20;  // all values together, kept or not
inline constexpr size_t kMaxSteps = 20'000'000;
inline constexpr int kMaxDepth = 256;  // of syntax, of values and of evaluation

// Never leaves the library: Template adds its name and the line, and throws an Error.
struct Fault : std::runtime_error {
  enum Kind { mistake, unsupported, rejection };

  Fault(Kind what_kind, const std::string& message) : std::runtime_error(message), kind(what_kind) {}

  Kind kind;
};

template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(Fault::mistake, fmt::format(format, std::forward<Args>(args)...));
}

// `kind` is "filter", "tag" and so on.
[[noreturn]] void refuse(std::string_view kind, std::string_view name);

// While one exists, the static functions count this thread's work against it; otherwise they do nothing. Texts and
// values charge for themselves, so an operation cannot forget to.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  int line() const { return line_; }

  static void at_line(int line);
  static void step(size_t count = 1);
  static void scan(size_t bytes) { step(bytes / 32); }
  static void build(size_t bytes, size_t times = 1);
  static void check_depth(int depth);
  static void check_text_size(size_t bytes);

  // One level of recursion, for as long as it lives.
  class Level {
   public:
    Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level();
  };

 private:
  size_t steps_ = 0;
  size_t built_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace apr::jinja
