#pragma once

#include <vector>

#include "cpu/worker.hpp"

namespace apr::cpu {

// The feed-forward layers of a session, dense or routed, and their workspace. All layers of a model have one shape.
class FeedForwardLayers {
 public:
  FeedForwardLayers(const sdk::Description& model, const sdk::Config& config, sdk::Arena& arena);

  // Each adds the block's result for the first `rows` rows to the residual stream.
  void run(Worker& worker, const sdk::Swiglu& block, const Activations& input, uint32_t rows, Rows stream);
  void run(Worker& worker, const sdk::RoutedExperts& block, const Activations& input, uint32_t rows, Rows stream);

 private:
  void route(Worker& worker, const sdk::RoutedExperts& block, const Activations& input, uint32_t rows);
  void group_by_expert(uint32_t used);

  Activations hidden_;  // of the dense block, or of the shared expert

  // A choice is one of a row's experts: number row * used + i. A seat is a choice's place when they are sorted by
  // expert, so that each expert's weights are read once for all of its rows.
  Rows scores_, shared_scores_;
  std::vector<int32_t> chosen_;        // by choice
  std::vector<float> shares_;          // by choice
  std::vector<uint32_t> seats_;        // by choice
  std::vector<uint32_t> seat_rows_;    // by seat
  std::vector<uint32_t> first_seats_;  // by expert, and then the number of seats
  Activations expert_hidden_;          // by seat
  Rows expert_results_;                // by seat
  Rows shared_results_;
  std::vector<Product> products_;
};

}  // namespace apr::cpu
