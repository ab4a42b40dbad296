#include "core/plugin/manifest.hpp"

#include <algorithm>
#include <limits>

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"

namespace apr {
namespace {

// A JSON object whose getters name the key when it is missing or of another kind.
class Fields {
 public:
  Fields(const Json& object, std::string path) : object_(object), path_(std::move(path)) {}

  [[noreturn]] void expected(std::string_view key, std::string_view what) const {
    fail(ErrorKind::invalid_input, "the manifest's '{}{}' should be {}.", path_, key, what);
  }

  bool has(const char* key) const { return object_.contains(key); }

  std::string text(const char* key) const {
    if (!has(key) || !object_[key].is_string() || object_[key].get<std::string>().empty()) expected(key, "a string");
    return object_[key];
  }

  std::string optional_text(const char* key) const { return has(key) ? text(key) : ""; }

  int integer(const char* key, int least) const {
    constexpr int kMost = std::numeric_limits<int>::max();
    if (!has(key) || !object_[key].is_number_integer() || object_[key] < least || object_[key] > kMost) {
      expected(key, fmt::format("a whole number from {}", least));
    }
    return object_[key];
  }

  std::vector<std::string> texts(const char* key) const {
    if (!has(key) || !object_[key].is_array() || !std::ranges::all_of(object_[key], &Json::is_string)) {
      expected(key, "a list of strings");
    }
    return object_[key];
  }

  Fields object(const char* key) const {
    if (!has(key) || !object_[key].is_object()) expected(key, "an object");
    return {object_[key], fmt::format("{}{}.", path_, key)};
  }

  std::vector<Fields> optional_objects(const char* key) const {
    std::vector<Fields> objects;
    if (!has(key)) return objects;
    if (!object_[key].is_array() || !std::ranges::all_of(object_[key], &Json::is_object))
      expected(key, "a list of objects");
    for (const Json& each : object_[key])
      objects.emplace_back(each, fmt::format("{}{}[{}].", path_, key, objects.size()));
    return objects;
  }

 private:
  const Json& object_;
  std::string path_;
};

void read_optional_lists(const Fields& fields, Manifest& manifest) {
  if (fields.has("features")) manifest.features = fields.texts("features");
  for (const Fields& each : fields.optional_objects("declines")) {
    manifest.declines.push_back({each.text("architecture"), each.text("reason"), each.optional_text("provider"),
                                 each.optional_text("provider_version"), each.optional_text("link")});
  }
  for (const Fields& each : fields.optional_objects("tensor_types")) {
    manifest.tensor_types.push_back({static_cast<uint32_t>(each.integer("id", 0)), each.text("name"),
                                     static_cast<uint32_t>(each.integer("block_values", 1)),
                                     static_cast<uint32_t>(each.integer("block_bytes", 1))});
  }
  for (const Fields& each : fields.optional_objects("pre_tokenizers")) {
    manifest.pre_tokenizers.push_back({each.text("name"), each.texts("patterns")});
  }
}

}  // namespace

std::string_view name_of(DeviceKind kind) { return kind == DeviceKind::gpu ? "gpu" : "cpu"; }

Manifest Manifest::from_json(const Json& document) {
  if (!document.is_object()) fail(ErrorKind::invalid_input, "the manifest should be a JSON object.");
  const Fields fields(document, "");
  if (const int format = fields.integer("format", 1); format != kManifestFormat) {
    fail(ErrorKind::invalid_input, "the manifest has format {}, and this apr reads format {}; upgrade apr.", format,
         kManifestFormat);
  }
  const std::string kind = fields.text("device_kind");
  if (kind != "cpu" && kind != "gpu") fields.expected("device_kind", R"("cpu" or "gpu")");

  Manifest manifest{.id = fields.text("id"),
                    .version = fields.text("version"),
                    .min_abi = static_cast<uint32_t>(fields.object("abi").integer("min", 0)),
                    .max_abi = static_cast<uint32_t>(fields.object("abi").integer("max", 0)),
                    .library = fields.text("library"),
                    .family = fields.text("family"),
                    .device_kind = kind == "gpu" ? DeviceKind::gpu : DeviceKind::cpu,
                    .priority = fields.has("priority") ? fields.integer("priority", -1'000'000) : 0,
                    .architectures = fields.texts("architectures"),
                    .quant_types = fields.texts("quant_types"),
                    .kv_types = fields.texts("kv_types"),
                    .memory_models = fields.texts("memory_models")};
  if (manifest.library.find('/') != std::string::npos) fields.expected("library", "a file name with no folder");
  for (const std::string& model : manifest.memory_models) {
    if (model == "host" || model == "discrete" || model == "unified") continue;
    fields.expected("memory_models", R"(made of "host", "discrete" and "unified")");
  }
  read_optional_lists(fields, manifest);
  return manifest;
}

bool Manifest::claims_architecture(std::string_view architecture) const {
  return std::ranges::count(architectures, architecture) != 0;
}

bool Manifest::claims_type(std::string_view type_name) const { return std::ranges::count(quant_types, type_name) != 0; }

}  // namespace apr
