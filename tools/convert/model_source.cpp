#include "tools/convert/model_source.hpp"

#include <vector>

#include "core/base/error.hpp"
#include "core/gguf/gguf_file.hpp"

namespace apr {

std::filesystem::path resolve_model(std::string_view model, const SourceOptions& /*options*/) {
  std::filesystem::path path(model);
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) return path;
  std::vector<std::filesystem::path> models;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    const auto shard = gguf::ShardName::parse(entry.path().filename().string());
    if (entry.path().extension() == ".gguf" && (!shard || shard->number == 1)) models.push_back(entry.path());
  }
  if (models.size() != 1) fail(ErrorKind::invalid_input, "'{}' holds {} models; name one file.", model, models.size());
  return models.front();
}

}  // namespace apr
