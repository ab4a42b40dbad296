#include "tools/convert/safetensors.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <optional>
#include <set>

#include "core/base/error.hpp"
#include "core/base/json_node.hpp"
#include "core/gguf/header.hpp"
#include "core/hub/selection.hpp"

namespace apr::convert {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

std::optional<sdk::TensorType> float_type(std::string_view dtype) {
  if (dtype == "F32") return sdk::TensorType::f32;
  if (dtype == "F16") return sdk::TensorType::f16;
  if (dtype == "BF16") return sdk::TensorType::bf16;
  return std::nullopt;
}

void expect_size(const MappedFile& file, uint64_t least) {
  if (least <= file.bytes().size()) return;
  fail(ErrorKind::invalid_input, "'{}' is truncated: expected at least {} bytes but it has {}; download it again.",
       file.path().string(), least, file.bytes().size());
}

// A file is the size of a JSON header in 8 bytes, the header, and the data.
std::string_view header_of(const MappedFile& file) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  uint64_t size = 0;
  expect_size(file, sizeof size + 1);
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size > kMaxHeaderBytes || bytes[sizeof size] != '{') {
    fail(ErrorKind::invalid_input, "'{}' is {}.", file.path().string(),
         bytes.starts_with("version https://git-lfs")
             ? "a Git LFS pointer; run 'git lfs pull' in its repository, or use 'apr pull'"
             : "not a safetensors file; download it again");
  }
  expect_size(file, sizeof size + size);
  return bytes.substr(sizeof size, size);
}

void add_file(const fs::path& path, Checkpoint& checkpoint) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view text = header_of(*file);
  const uint64_t data_start = sizeof(uint64_t) + text.size();
  const JsonNode header = JsonNode::parse(text, fmt::format("the header of '{}'", path.string()));
  for (const auto& [name, entry] : header.members()) {
    if (name == "__metadata__") continue;
    const std::vector<JsonNode> range = entry["data_offsets"].items();
    if (range.size() != 2) entry["data_offsets"].fail_expected("a start and an end");
    StoredTensor tensor{.name = std::string(name),
                        .dtype = std::string(entry["dtype"].text()),
                        .file = file,
                        .offset = data_start + range[0].whole()};
    uint64_t values = 1;
    for (const JsonNode& size : entry["shape"].items()) {
      values *= tensor.shape.emplace_back(size.whole(0, gguf::kMaxTensorValues / std::max<uint64_t>(values, 1)));
    }
    if (const auto type = float_type(tensor.dtype)) {
      const uint64_t end = range[0].whole() + sdk::find_layout(*type)->bytes_for(values);
      if (range[1].whole() != end) range[1].fail_expected(fmt::format("{} for a tensor of that shape", end));
    }
    expect_size(*file, data_start + range[1].whole());
    if (const auto [first, is_new] = checkpoint.emplace(name, std::move(tensor)); !is_new) {
      fail(ErrorKind::invalid_input, "tensor '{}' is in both '{}' and '{}'; keep one model in the folder.", name,
           first->second.file->path().string(), path.string());
    }
  }
}

std::set<std::string> weight_files(const fs::path& folder) {
  std::set<std::string> names;
  for (const std::string& name : file_names(folder)) {
    if (name == "model.safetensors") return {name};
    if (hub::is_safetensors(name)) names.insert(name);
  }
  const JsonNode index = JsonNode::read_if_present(folder / "model.safetensors.index.json");
  if (!index) return names;

  std::set<std::string> shards;
  for (const auto& entry : index["weight_map"].members()) {
    const std::string shard(entry.second.text());
    if (!hub::stays_inside(shard)) entry.second.fail_expected("a file inside the model's folder");
    if (std::error_code ignored; shards.insert(shard).second && !fs::exists(folder / shard, ignored)) {
      fail(ErrorKind::file_not_found, "the shard '{}' is missing; download it into the same folder.",
           (folder / shard).string());
    }
  }
  return shards;
}

}  // namespace

uint64_t StoredTensor::values() const {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies());
}

bool StoredTensor::holds_floats() const { return float_type(dtype).has_value(); }

// Through read() and not the mapping, which would make the process look as large as the model.
void StoredTensor::read(uint64_t first, std::span<float> destination) const {
  const sdk::TypeLayout& layout = *sdk::find_layout(float_type(dtype).value());
  std::vector<std::byte> stored(layout.bytes_for(destination.size()));
  file->read(offset + layout.bytes_for(first), stored);
  sdk::dequantize(layout.type, stored.data(), destination);
}

Checkpoint open_checkpoint(const fs::path& folder) {
  Checkpoint checkpoint;
  for (const std::string& name : weight_files(folder)) add_file(folder / name, checkpoint);
  if (checkpoint.empty()) {
    fail(ErrorKind::invalid_input,
         "'{}' holds no safetensors weights; download them, or save the model in that format.", folder.string());
  }
  return checkpoint;
}

std::vector<std::string> file_names(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) names.push_back(entry.path().filename());
  errno = error.value();
  if (error) fail_file("open", folder.string());
  std::ranges::sort(names);
  return names;
}

}  // namespace apr::convert
