// The loop at the heart of both schemes: start from characters, and keep joining the best neighbouring pair.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/base/utf8.hpp"

namespace apr::tokenizer {

// Takes O(n log n) for n characters. Keep one across words, so that its buffers are allocated once.
class Merger {
 public:
  // `rank(left, right)` gives an optional<float> for two views that touch: the lowest is joined first, the leftmost
  // among equals, and a pair without a rank never. `emit` gets each final symbol in order.
  template <class Rank, class Emit>
  void run(std::string_view text, const Rank& rank, const Emit& emit) {
    const auto consider = [&](size_t left) {
      const size_t right = left + symbols_[left].size;
      if (right == text.size()) return;
      const size_t right_size = symbols_[right].size;
      if (const std::optional<float> found = rank(text.substr(left, right - left), text.substr(right, right_size))) {
        pairs_.push_back({*found, left, right + right_size});
        std::push_heap(pairs_.begin(), pairs_.end(), std::greater());
      }
    };

    symbols_.assign(text.size(), {});
    for (size_t at = 0, previous = 0; at < text.size(); previous = at, at += symbols_[at].size) {
      symbols_[at] = {utf8::decode(text.substr(at)).size, previous};
      if (at > 0) consider(previous);
    }
    while (!pairs_.empty()) {
      std::pop_heap(pairs_.begin(), pairs_.end(), std::greater());
      const Pair pair = pairs_.back();
      pairs_.pop_back();
      Symbol& left = symbols_[pair.begin];
      const size_t right = pair.begin + left.size;
      // Stale, if either side has been joined to something else since the pair was queued.
      if (left.size == 0 || right >= pair.end || right + symbols_[right].size != pair.end) continue;
      left.size = pair.end - pair.begin;
      symbols_[right].size = 0;
      if (pair.end < text.size()) symbols_[pair.end].previous = pair.begin;
      if (pair.begin > 0) consider(left.previous);
      consider(pair.begin);
    }
    for (size_t at = 0; at < text.size(); at += symbols_[at].size) emit(text.substr(at, symbols_[at].size));
  }

 private:
  struct Symbol {
    size_t size = 0;      // 0 where no symbol begins
    size_t previous = 0;  // where the symbol before begins
  };

  struct Pair {
    float rank;
    size_t begin;
    size_t end;

    bool operator>(const Pair& other) const { return std::tie(rank, begin) > std::tie(other.rank, other.begin); }
  };

  std::vector<Symbol> symbols_;  // by byte offset
  std::vector<Pair> pairs_;      // a heap
};

}  // namespace apr::tokenizer
