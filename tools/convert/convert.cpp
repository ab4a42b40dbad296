#include "tools/convert/convert.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "tools/convert/quantize.hpp"
#include "tools/convert/recipe.hpp"
#include "tools/convert/tensors.hpp"
#include "tools/convert/text_pipeline.hpp"
#include "tools/convert/tokenizer.hpp"

namespace apr::convert {
namespace {

void expect_storable(std::span<const float> values, sdk::TensorType type, std::string_view tensor) {
  const float limit = largest_value(type);
  const auto misfit = std::ranges::find_if_not(values, [limit](float value) { return std::abs(value) <= limit; });
  if (misfit == values.end()) return;
  if (!std::isfinite(*misfit)) {
    fail(ErrorKind::invalid_input, "the weights for '{}' include {}; the checkpoint is damaged, so get it again.",
         tensor, *misfit);
  }
  fail(ErrorKind::unsupported, "the weights for '{}' include {}, too large for {}; use 'apr convert --quant BF16'.",
       tensor, *misfit, sdk::type_name(type));
}

gguf::RowSource encoder(const MappedTensor& tensor, sdk::TensorType type) {
  return [&tensor, type](uint64_t row, std::span<std::byte> rows) {
    std::vector<float> values(tensor.dims[0]);
    for (size_t at = 0; at < rows.size(); at += sdk::find_layout(type)->bytes_for(values.size())) {
      tensor.read(row++, values);
      expect_storable(values, type, tensor.name);
      quantize(type, values, &rows[at]);
    }
  };
}

}  // namespace

void convert_folder(const std::filesystem::path& folder, const std::filesystem::path& output, const Options& options) {
  const Recipe& recipe = find_recipe(options.quant);
  const Config config = Config::read(folder);
  const std::vector<MappedTensor> tensors = map_tensors(config, open_checkpoint(folder));

  gguf::Writer writer;
  config.describe(writer);
  writer.add_string("general.name", options.name);
  recipe.describe(writer);
  describe_tokenizer(folder, config, writer);

  const ModelOutline outline{.layers = config.layers,
                             .tied = std::ranges::count(tensors, "output.weight", &MappedTensor::name) == 0};
  for (const MappedTensor& tensor : tensors) {
    const sdk::TensorType type = recipe.type_for(tensor.name, tensor.dims, outline);
    writer.add_tensor({tensor.name, type, tensor.dims, encoder(tensor, type)});
  }
  writer.write(output, {.activity = "converting", .progress = options.progress});
}

void check_setup(const std::filesystem::path& folder) {
  Config::read(folder);
  if (const JsonNode tokenizer = JsonNode::read_if_present(folder / "tokenizer.json")) recognise_pipeline(tokenizer);
}

}  // namespace apr::convert
