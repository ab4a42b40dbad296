#include "tests/support/backend_rig.hpp"

namespace apr::test {

Plugin load_plugin(const std::filesystem::path& folder) {
  return Plugin(Catalog::discover({{folder.string()}}).plugins.at(0));
}

TinyModel::TinyModel(const std::string& architecture, const std::string& settings) {
  conformance::write_tiny_model(folder_.path() / "model.gguf", architecture, settings);
  file = std::make_shared<gguf::File>(folder_.path() / "model.gguf");
}

}  // namespace apr::test
