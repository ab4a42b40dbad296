#include "tools/apr/help.hpp"

#include <fmt/core.h>

#include "tools/apr/table.hpp"

namespace apr::cli {
namespace {

std::string describe(const OptionGroup& group) {
  std::vector<Row> rows;
  for (const Option& option : group.options) {
    const bool has_short_form = option.name != option.long_name();
    rows.push_back({fmt::format("{}--{} {}", has_short_form ? fmt::format("-{}, ", option.name.back()) : "    ",
                                option.long_name(), option.value),
                    option.fallback.empty() ? std::string(option.help)
                                            : fmt::format("{} (default {})", option.help, option.fallback)});
  }
  return fmt::format("\n{}:\n{}", group.title, format_table(rows, "", "  "));
}

std::string overview() {
  std::vector<Row> rows;
  for (const Verb& verb : all_verbs()) rows.push_back({std::string(verb.name), std::string(verb.summary)});
  return fmt::format(
      "apr runs language models from GGUF files, and always says what ran them.\n\n"
      "Usage: apr VERB [options]\n\nVerbs:\n{}{}\nExample:\n  {}\n\n'apr VERB --help' says more about each.\n",
      format_table(rows, "", "  "), describe(global_options()), all_verbs().front().example);
}

}  // namespace

std::string help_text(const Verb* verb) {
  if (!verb) return overview();
  std::string text = fmt::format("{}.\n\nUsage: apr {}{}{} [options]\n", verb->summary, verb->name,
                                 verb->operands.empty() ? "" : " ", verb->operands);
  if (verb->operands.starts_with("MODEL")) {
    text += "\nMODEL is a GGUF file, a folder that holds one model, or hf://ORG/REPO[/FILE].\n";
  }
  for (const OptionGroup& group : verb->groups) text += describe(group);
  return text + describe(global_options()) + fmt::format("\nExample:\n  {}\n", verb->example);
}

}  // namespace apr::cli
