#include "cpu/feed_forward.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/arithmetic.hpp"

namespace apr::cpu {
namespace {

// hidden = silu(gate . input) * (up . input)
Product widen(const Weights& weights, const sdk::Swiglu& block, const Activations& input, Rows hidden, uint32_t count,
              uint32_t expert = 0) {
  return {.matrix = weights.matrix(block.up).expert(expert),
          .input = input,
          .out = hidden,
          .count = count,
          .gate = weights.matrix(block.gate).expert(expert)};
}

}  // namespace

FeedForwardLayers::FeedForwardLayers(const sdk::Description& model, const sdk::Config& config, sdk::Arena& arena) {
  const size_t rows = config.batch_tokens;
  const auto& first = model.layers[0].feed_forward;
  const auto* routed = std::get_if<sdk::RoutedExperts>(&first);
  if (!routed) {
    hidden_ = {arena, rows, std::get<sdk::Swiglu>(first).up.rows};
    return;
  }
  const size_t seats = rows * routed->used;
  scores_ = {arena, rows, routed->router.rows};
  expert_hidden_ = {arena, seats, routed->experts.up.rows};
  expert_results_ = {arena, seats, model.width};
  if (routed->shared) {
    hidden_ = {arena, rows, routed->shared->up.rows};
    shared_scores_ = {arena, rows, 1};
    shared_results_ = {arena, rows, model.width};
  }
}

void FeedForwardLayers::run(Worker& worker, const sdk::Swiglu& block, const Activations& input, uint32_t rows,
                            Rows stream) {
  worker.multiply({widen(worker.weights, block, input, hidden_, rows)});
  worker.quantize_rows(hidden_, rows);
  worker.multiply({{.matrix = worker.weights.matrix(block.down),
                    .input = hidden_,
                    .out = stream,
                    .count = rows,
                    .accumulate = true}});
}

void FeedForwardLayers::run(Worker& worker, const sdk::RoutedExperts& block, const Activations& input, uint32_t rows,
                            Rows stream) {
  const Weights& weights = worker.weights;
  route(worker, block, input, rows);
  group_by_expert(block.used);
  const auto for_each_busy_expert = [&](const auto& product_of) {
    products_.clear();
    for (uint32_t expert = 0; expert < block.router.rows; ++expert) {
      const uint32_t count = first_seats_[expert + 1] - first_seats_[expert];
      if (count != 0) products_.push_back(product_of(expert, first_seats_[expert], count));
    }
  };

  for_each_busy_expert([&](uint32_t expert, uint32_t seat, uint32_t count) {
    Product product = widen(weights, block.experts, input, expert_hidden_.from(seat), count, expert);
    product.input_rows = &seat_rows_[seat];
    return product;
  });
  if (block.shared) products_.push_back(widen(weights, *block.shared, input, hidden_, rows));
  worker.multiply(products_);

  worker.quantize_rows(expert_hidden_, rows * block.used);
  if (block.shared) worker.quantize_rows(hidden_, rows);

  for_each_busy_expert([&](uint32_t expert, uint32_t seat, uint32_t count) {
    return Product{weights.matrix(block.experts.down).expert(expert), expert_hidden_.from(seat),
                   expert_results_.from(seat), count};
  });
  if (block.shared) products_.push_back({weights.matrix(block.shared->down), hidden_, shared_results_, rows});
  worker.multiply(products_);

  worker.pool.for_each(rows, [&](uint32_t row, uint32_t) {
    for (uint32_t choice = row * block.used; choice < (row + 1) * block.used; ++choice) {
      add_scaled(stream[row], shares_[choice], expert_results_[seats_[choice]], stream.width);
    }
    if (block.shared) add_scaled(stream[row], sigmoid(*shared_scores_[row]), shared_results_[row], stream.width);
  });
}

void FeedForwardLayers::route(Worker& worker, const sdk::RoutedExperts& block, const Activations& input,
                              uint32_t rows) {
  products_ = {{worker.weights.matrix(block.router), input, scores_, rows}};
  if (block.shared) products_.push_back({worker.weights.matrix(block.shared_gate), input, shared_scores_, rows});
  worker.multiply(products_);

  chosen_.resize(size_t{rows} * block.used);
  shares_.resize(chosen_.size());
  worker.pool.for_each(rows, [&](uint32_t row, uint32_t) {
    float* shares = &shares_[size_t{row} * block.used];
    sdk::write_output({scores_[row], scores_.width},
                      {.top_k = block.used, .logits = shares, .top_ids = &chosen_[size_t{row} * block.used]});
    const float largest = shares[0];
    float total = 0;
    for (uint32_t i = 0; i < block.used; ++i) total += shares[i] = std::exp(shares[i] - largest);
    if (!block.renormalized) {
      total = 0;
      for (size_t expert = 0; expert < scores_.width; ++expert) total += std::exp(scores_[row][expert] - largest);
    }
    scale(shares, 1 / total, block.used);
  });
}

// A counting sort.
void FeedForwardLayers::group_by_expert(uint32_t used) {
  first_seats_.assign(scores_.width + 1, 0);
  for (const int32_t expert : chosen_) ++first_seats_[expert];
  std::partial_sum(first_seats_.begin(), first_seats_.end(), first_seats_.begin());
  seats_.resize(chosen_.size());
  seat_rows_.resize(chosen_.size());
  for (size_t choice = chosen_.size(); choice-- > 0;) {
    seats_[choice] = --first_seats_[chosen_[choice]];
    seat_rows_[seats_[choice]] = choice / used;
  }
}

}  // namespace apr::cpu
