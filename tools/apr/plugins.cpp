#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "tools/apr/model_options.hpp"
#include "tools/apr/table.hpp"

namespace apr::cli {
namespace {

using Status = InstalledPlugin::Status;

std::string joined(const std::vector<std::string>& words) { return fmt::format("{}", fmt::join(words, " ")); }

Json to_json(const InstalledPlugin& plugin) {
  const auto field = [&](auto member) { return plugin.manifest ? Json((*plugin.manifest).*member) : Json(); };
  return {{"id", plugin.id()},
          {"version", field(&Manifest::version)},
          {"family", field(&Manifest::family)},
          {"architectures", field(&Manifest::architectures)},
          {"quant_types", field(&Manifest::quant_types)},
          {"memory_models", field(&Manifest::memory_models)},
          {"path", plugin.folder.string()},
          {"status", name_of(plugin.status)},
          {"reason", plugin.status == Status::ok ? Json() : Json(plugin.reason)}};
}

// A heading and the main facts; `more` goes below them.
std::string to_text(const InstalledPlugin& plugin, const std::vector<Row>& more = {}) {
  std::vector<Row> rows = {
      {"status", std::string(name_of(plugin.status)) + (plugin.reason.empty() ? "" : ": " + plugin.reason)}};
  if (const std::optional<Manifest>& manifest = plugin.manifest) {
    rows.insert(rows.end(), {{"family", manifest->family},
                             {"architectures", joined(manifest->architectures)},
                             {"quant types", joined(manifest->quant_types)},
                             {"memory", joined(manifest->memory_models)}});
  }
  rows.insert(rows.end(), more.begin(), more.end());
  rows.push_back({"path", plugin.folder.string()});
  return format_table({{plugin.id() + " " + (plugin.manifest ? plugin.manifest->version : "")}}) +
         format_table(rows, "", "  ");
}

void list(Call& call) {
  const Catalog catalog = discover_plugins(call);
  Json plugins = Json::array();
  std::vector<std::string> texts;
  for (const InstalledPlugin& plugin : catalog.plugins) {
    plugins.push_back(to_json(plugin));
    texts.push_back(to_text(plugin));
  }
  const std::vector<std::string> searched(catalog.search_path.begin(), catalog.search_path.end());
  call.document().update({{"plugins", plugins}, {"search_path", searched}});
  call.print(texts.empty() ? fmt::format("No plugins in {}\n", fmt::join(searched, " or "))
                           : fmt::format("{}", fmt::join(texts, "\n")));
}

void info(Call& call) {
  const std::string& id = call.args.operands()[0];
  std::vector<InstalledPlugin> plugins = discover_plugins(call).plugins;
  std::erase_if(plugins, [&](const InstalledPlugin& each) { return each.id() != id; });
  if (plugins.empty()) fail(ErrorKind::no_plugin, "no plugin has the id '{}'; see 'apr plugins list'.", id);
  const InstalledPlugin& plugin = *std::ranges::min_element(plugins, {}, &InstalledPlugin::status);

  Json& described = call.document()["plugin"] = to_json(plugin);
  std::vector<Row> rows;
  if (const std::optional<Manifest>& manifest = plugin.manifest) {
    described.update({{"device_kind", name_of(manifest->device_kind)},
                      {"priority", manifest->priority},
                      {"abi", {{"min", manifest->min_abi}, {"max", manifest->max_abi}}},
                      {"library", manifest->library},
                      {"kv_types", manifest->kv_types},
                      {"features", manifest->features},
                      {"declines", Json::array()}});
    rows = {{"KV types", joined(manifest->kv_types)},
            {"features", joined(manifest->features)},
            {"priority", fmt::to_string(manifest->priority)},
            {"ABI", fmt::format("{} to {}", manifest->min_abi, manifest->max_abi)},
            {"library", manifest->library}};
    for (const Manifest::Decline& each : manifest->declines) {
      described["declines"].push_back({{"architecture", each.architecture},
                                       {"reason", each.reason},
                                       {"provider", each.provider},
                                       {"provider_version", each.provider_version},
                                       {"link", each.link}});
      rows.push_back({"declines", joined({each.architecture + ":", each.reason, each.link})});
    }
  }
  call.print(to_text(plugin, rows));
}

}  // namespace

Verb plugins_list_verb() {
  return {.name = "plugins list",
          .summary = "List the installed plugins, without running any",
          .example = "apr plugins list",
          .fields = {"plugins", "search_path"},
          .run = list};
}

Verb plugins_info_verb() {
  return {.name = "plugins info",
          .operands = "ID",
          .summary = "Show all that a plugin's manifest says",
          .example = "apr plugins info cpu",
          .fields = {"plugin"},
          .run = info};
}

}  // namespace apr::cli
